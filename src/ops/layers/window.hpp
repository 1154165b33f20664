#pragma once

// The windows and the layouts of convolutions and pools. Like the primitives, those ops take
// [batch, spatial..., channels] unless they say otherwise; ONNX and PyTorch have channels first.

#include <cstdint>

#include "ops/types.hpp"

namespace plait::ops {

/// From [batch, channels, spatial...], and back.
Value channels_last(const Value& x);
Value channels_first(const Value& x);
/// Weights of [features, channels, kernel...], as `ir::Conv` takes them.
Value kernel_first(const Value& weights);

/// The distance from a window's first position to just past its last.
Expr span_of(const ir::WindowAxis& axis);

/// Where the odd position goes when padding is shared between the two ends.
enum class Surplus : std::uint8_t { before, after };

/// `axis` with `total` positions of padding, half at each end. A negative total crops the end.
ir::WindowAxis with_padding(ir::WindowAxis axis, const Expr& total, Surplus surplus);
/// "Same" padding: `axis`, padded to make `ceil(extent / stride)` windows of `extent` positions.
ir::WindowAxis with_same_padding(const ir::WindowAxis& axis, const Expr& extent, Surplus surplus);
/// PyTorch's `ceil_mode`: a last window may hang past the padding, if it starts before that
/// padding.
ir::Window with_overhang(ir::Window window);

}  // namespace plait::ops
