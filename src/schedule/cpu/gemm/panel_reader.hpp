#pragma once

// How the numbers in a panel become the vectors that a tile multiplies by.

#include <optional>
#include <string>
#include <vector>

#include "loop/builder.hpp"

namespace plait::schedule::cpu {

/// What a panel holds. By default, that is one row of the sums' own dtype for each step.
struct Coding {
  /// The dtype in memory, if it is narrower.
  std::optional<DType> stored = std::nullopt;
  /// The positions of the depth in one step: 2 for nibbles, and 2 or 4 for dot products.
  int group = 1;
  /// For dot products, the dtype of the left operand.
  std::optional<DType> left = std::nullopt;
  /// 1 for scales, 2 for scales and zero points. Each table has a row for each run.
  int tables = 0;
  /// For dot products, the only table may instead mark the steps whose pairs might not fit an i16.
  bool has_overflow_flags = false;

  /// The elements of one step.
  [[nodiscard]] int step_size(int width) const { return left ? width * group : width; }
};

/// Empty for the default.
std::string to_string(const Coding& coding);

/// Reads one panel during one run.
class PanelReader {
 public:
  /// `elements` and `tables` are where the run starts; the reader takes `columns` of `width`.
  PanelReader(loop::Builder& builder, const Coding& coding, DType dtype, int lanes, int width,
              int columns, loop::Address elements, const std::vector<loop::Address>& tables);

  /// The vectors for the `part`th position of `step`; for dot products, for all of them.
  [[nodiscard]] std::vector<loop::Register> read(const sym::Expr& step, int part = 0) const;

 private:
  [[nodiscard]] loop::Register widen(loop::Register codes, int vector, int part) const;

  loop::Builder* builder_;
  Coding coding_;
  DType dtype_;
  /// Of a vector in memory.
  int lanes_;
  int step_size_;
  int vectors_;
  loop::Address elements_;
  sym::Expr lane_;
  /// For each table, its vectors.
  std::vector<std::vector<loop::Register>> tables_;
};

}  // namespace plait::schedule::cpu
