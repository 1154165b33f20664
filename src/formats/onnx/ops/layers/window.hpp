#pragma once

// The attributes that convolutions and pools share. ONNX has channels first, and the
// primitives have them last.

#include "formats/onnx/ops/arguments.hpp"
#include "ops/layers/window.hpp"

namespace plait::onnx {

using ir::Window;
using ir::WindowAxis;
using ops::channels_first;
using ops::channels_last;
using ops::kernel_first;

/// An attribute of `count` integers, which are at least `lowest`, and that by default.
Integers per_axis(Call& call, std::string_view name, std::size_t count, std::int64_t lowest);
std::string_view auto_pad(Call& call);

/// The window with its explicit padding.
Window stated_window(Call& call, const Shape& kernel);
/// The window over `x`, which has channels last, with `auto_pad` settled.
Window padded_window(Call& call, const Value& x, const Shape& kernel);

/// What the attributes of a Conv say. `x` has channels last, and `weights` have ONNX's layout.
ir::Conv conv_of(Call& call, const Value& x, const Value& weights);

/// The means that the attributes of an AveragePool ask for. `x` has channels last.
Value window_means(Call& call, const Value& x);

}  // namespace plait::onnx
