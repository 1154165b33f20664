#pragma once

// The forms in which a product's kernel reads its operands. Each builder gives a value by way of
// packed copies: the result is a composite whose operands are those copies, and whose body unpacks
// them. For a weight, the copies are made once, ahead of the first call. In the words of GEMM, the
// summed axes are K (the *depth*), and the right operand's other axes are N (the *columns*).

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// A right operand is packed as [batch..., panel, depth..., width]: its remaining axes, flattened
/// and padded with zeros, are cut into panels of `width` columns.
struct PanelLayout {
  AxisList batch;
  AxisList depth;
  int width;
  /// For a convolution: the batch is this many equal parts of the last axis.
  std::optional<std::int64_t> groups = std::nullopt;
};

/// Between a tensor of one shape and its plain panels.
class PanelCutter {
 public:
  PanelCutter(const Shape& shape, const PanelLayout& layout);

  [[nodiscard]] Value pack(const Value& x) const;
  [[nodiscard]] Value unpack(const Value& packed) const;

 private:
  [[nodiscard]] Expr panels() const { return ceil_div(columns_, width_); }

  Shape shape_;
  Shape split_;
  int width_;
  AxisList order_;
  Shape outer_;
  Expr columns_;
  int panel_axis_;
  int column_axis_;
};

/// A composite named `kind`, whose body is `unpack`.
Value unpacked_by(std::string kind, const std::vector<Value>& copies,
                  const std::function<Value(const std::vector<Value>&)>& unpack);

enum class PanelForm : std::uint8_t {
  plain,
  /// No copy is made: a panel is some columns of a matrix, [batch..., depth..., columns].
  in_place,
  /// No panels at all: the matrices are so small that a vector spans several rows of the result.
  tiny,
  /// Neighbours on the last axis of K lie together, on an axis after the width.
  interleaved,
  /// Words of codes, with tables of scales; see quantized_panels.hpp.
  quantized,
  /// Words of two i16, with a table of scales; see rounded_blocks.hpp.
  rounded,
};

/// `x` as `dtype`. The panels keep the dtype of `x`, and the kernel casts what it loads.
Value through_panels(const Value& x, DType dtype, const PanelLayout& layout);

/// `x` itself, which is read as it lies. Its axes must be in the order that `PanelForm` gives.
Value through_panels_in_place(const Value& x, int width);
/// `x` itself, in the form `tiny`.
Value as_tiny_operand(const Value& x);

/// `x` as `dtype`, with `count` neighbours interleaved. That divides the last axis of the depth.
/// If it `has_limits`, for i8, the tables of activation_limits.hpp come with the panels.
Value through_interleaved_panels(const Value& x, DType dtype, const PanelLayout& layout, int count,
                                 bool has_limits = false);

/// Absent unless `x` comes from panels.
std::optional<PanelForm> panel_form(const Value& x);
/// The columns of each of the panels that `x` comes from.
int width_of_panels(const Value& x);

/// `stored` cast to the 8-bit `dtype`, as the left operand of interleaved panels. The kernel reads
/// `stored` itself, four bytes at a time.
Value through_words(const Value& stored, DType dtype);

/// Whether `x` comes from packed copies of any kind.
bool is_packed(const Value& x);

/// A contraction, or a convolution that is not depthwise.
bool is_product(const Node& node);

}  // namespace plait::ir
