#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/memory.hpp"
#include "ir/decomposable/weight_format.hpp"
#include "loop/builder.hpp"
#include "schedule/product.hpp"

namespace plait::schedule::cpu {

inline int elements_in_a_line(DType dtype) {
  return static_cast<int>(buffer_alignment / byte_size(dtype));
}

/// What a panel holds. It is read in *steps* along K. By default, a step is one position of K, and
/// has the dtype of the sums.
struct PanelFormat {
  /// The dtype in memory, if it is another.
  std::optional<DType> stored = std::nullopt;
  /// The positions of K in one step: the codes of its words, or the terms of a dot product.
  int group = 1;
  /// For dot products, the dtype of the left operand.
  std::optional<DType> left = std::nullopt;
  /// For words of codes; see ir/packed/quantized_panels.hpp.
  const ir::WeightFormat* weights = nullptr;
  /// The dtype of each table. Words have scales, and then perhaps zero points or offsets. Dot
  /// products of bytes may have the limits of ir/packed/activation_limits.hpp.
  std::vector<DType> tables = {};
  /// If 1, a table of scales has a row for each segment of K. Otherwise it has one for each
  /// position, with an entry for so many columns.
  int columns_per_scale = 1;
  /// If the left operand is rounded in blocks, its tables: the scales, and perhaps the totals. A
  /// segment of K is then a block.
  std::vector<DType> left_tables = {};
  /// As in `Product`. To the microkernel, each of those lanes is a column.
  int split = 1;

  static PanelFormat of(const Product& product);

  [[nodiscard]] bool is_scaled() const { return !left_tables.empty(); }
  [[nodiscard]] bool has_limits() const { return left && !is_scaled() && !tables.empty(); }
  /// Those of a column in one step: several for split codes, and otherwise 1.
  [[nodiscard]] int words() const {
    return weights != nullptr ? (group * weights->bits + 31) / 32 : 1;
  }
  /// The elements of one step.
  [[nodiscard]] int step_size(int width) const {
    return width * (left && !is_scaled() ? group : words());
  }
  /// The multiply-adds or dot products that one step has for each vector.
  [[nodiscard]] int parts() const;
  /// That of a copy in which each of those is a step.
  [[nodiscard]] PanelFormat unpacked() const;
  /// Where a table's entries for `step` of `segment` start, if each segment has `length` steps.
  [[nodiscard]] Expr table_offset(int width, const Expr& segment, const Expr& length,
                                  const Expr& step) const;
  /// How far apart the tables' entries are for two places of the panels, at the start of segments.
  [[nodiscard]] Expr table_distance(const Expr& elements, const Expr& length) const;
};

std::vector<loop::Buffer> new_buffers(loop::Builder& builder, const std::vector<DType>& dtypes);

/// Empty for the default.
std::string to_string(const PanelFormat& format);

}  // namespace plait::schedule::cpu
