#pragma once

// The attributes and layouts that convolutions and pools share. ONNX has channels first, and the
// primitives have them last.

#include "formats/onnx/ops/math/formula.hpp"

namespace plait::onnx {

using ir::Window;
using ir::WindowAxis;

inline Value channels_last(const Value& x) {
  require_rank(x, 3);
  return move_axis(x, 1, x.rank() - 1);
}

inline Value channels_first(const Value& x) { return move_axis(x, x.rank() - 1, 1); }

/// Weights in ONNX's layout, as `ir::Conv` takes them.
inline Value kernel_first(const Value& weights) {
  return permute(weights, ir::joined(ir::axis_range(2, weights.rank()), {1, 0}));
}

/// An attribute of `count` integers, which are at least `lowest`, and that by default.
Integers per_axis(Call& call, std::string_view name, std::size_t count, std::int64_t lowest);
std::string_view auto_pad(Call& call);

/// The distance from a window's first position to just past its last.
Expr span_of(const WindowAxis& axis);
/// The window with its explicit padding.
Window stated_window(Call& call, const Shape& kernel);
/// The window over `x`, which has channels last, with `auto_pad` settled.
Window padded_window(Call& call, const Value& x, const Shape& kernel);

/// What the attributes of a Conv say. `x` has channels last, and `weights` have ONNX's layout.
ir::Conv conv_of(Call& call, const Value& x, const Value& weights);

/// The means that the attributes of an AveragePool ask for. `x` has channels last.
Value window_means(Call& call, const Value& x);

}  // namespace plait::onnx
