#pragma once

// The forms in which a product's kernel reads its operands. Each builder gives a value by way of
// packed copies: the result is a composite whose operands are those copies, and whose body unpacks
// them. For a weight, the copies are folded like any constant.

#include <cstdint>
#include <optional>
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

enum class PanelForm : std::uint8_t {
  plain,
  /// Each byte holds two neighbours on the last axis of the depth, the first in its low half.
  nibbles,
  /// Neighbours on the last axis of the depth lie together, on an axis after the width.
  interleaved,
};

/// Two i8 whose sum is at most this far from 0 give an i16 with any two u8.
inline constexpr int largest_unmarked_pair = 128;

/// `x` itself.
Value through_panels(const Value& x, const PanelLayout& layout);

/// `x` itself, with `count` neighbours interleaved. That divides the last axis of the depth.
/// With `overflow_flags`, for four i8, a table has a bool for each row of a panel: whether two of
/// its products with u8 might sum to more than an i16 holds.
Value through_interleaved_panels(const Value& x, const PanelLayout& layout, int count,
                                 bool overflow_flags);

/// `(codes - zero) * scale` in f32. `tables` are the scale and the zero point, or the scale, or
/// neither: f32 with the shape of `codes`, but for an extent of 1 on the last axis of the depth.
/// For nibbles, that axis of `codes` is even, and they are u8 below 16.
Value through_narrow_panels(const Value& codes, const std::vector<Value>& tables,
                            const PanelLayout& layout, PanelForm form);

/// Absent unless one of those gave `x`.
std::optional<PanelForm> panel_form(const Value& x);

/// `stored` cast to the 8-bit `dtype`, as the left operand of interleaved panels. The kernel reads
/// `stored` itself, four bytes at a time.
Value through_words(const Value& stored, DType dtype);

/// Whether a builder of this file gave `x`.
bool is_packed(const Value& x);

/// A contraction, or a convolution that is not depthwise.
bool is_product(const Node& node);

}  // namespace plait::ir
