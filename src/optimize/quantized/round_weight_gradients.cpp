#include "optimize/quantized/round_weight_gradients.hpp"

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/quantized/pack_rounded.hpp"

namespace plait::optimize {
namespace {

/// `x`, with `axis` as two: the outputs of `window`, and the positions of its kernel. The axis is
/// repeated end to end, and cut into rows that are one stride longer, so each starts so much later.
ir::Value sliding_windows(const ir::Value& x, int axis, const ir::WindowAxis& window) {
  const ir::Expr& length = x.shape()[axis];
  const ir::Expr outputs = window.output_extent(length);
  const auto with_axes = [&](const ir::Shape& axes) {
    return ir::joined(ir::joined(ir::first_of(x.shape(), axis), axes),
                      ir::rest_of(x.shape(), axis + 1));
  };
  ir::Value rows = unsqueeze(x, {axis});
  if (outputs != 1) {
    const ir::Expr pitch = length + window.stride;
    const ir::Expr copies = outputs + ceil_div(outputs * window.stride, length);
    const ir::Value repeated =
        reshape(broadcast_to(rows, with_axes({copies, length})), with_axes({copies * length}));
    rows = reshape(slice(repeated, axis, 0, outputs * pitch), with_axes({outputs, pitch}));
  }
  return slice(rows, axis + 1, 0, window.kernel, window.dilation);
}

}  // namespace

bool sums_over_pixels(const ir::Factors& factors) {
  const auto* op = std::get_if<ir::Conv>(&factors.op);
  return op != nullptr && op->groups == 1 && factors.left.shape().back() == 1 &&
         is_innermost(factors.left, 0);
}

std::optional<ir::Value> weight_gradient_in_i16(const ir::Factors& factors,
                                                const Arithmetic& arithmetic) {
  const ir::Window& window = std::get<ir::Conv>(factors.op).window;
  const int count = static_cast<int>(window.size());
  ir::Value patches = factors.left;
  ir::AxisList taps;
  ir::AxisList pixels;
  for (int i = 0; i < count; ++i) {
    const int axis = 2 * i + 1;
    const ir::Expr& length = patches.shape()[axis];
    // The view would divide by a symbol for each pixel.
    if (length.constant().value_or(0) == 0 && window[i].output_extent(length) != 1) {
      return std::nullopt;
    }
    patches = sliding_windows(patches, axis, window[i]);
    taps.push_back(axis);
    pixels.push_back(axis + 1);
  }
  patches = reshape(patches, ir::first_of(patches.shape(), 2 * count + 1));
  patches = permute(patches, ir::joined(ir::joined(taps, {0}), pixels));
  const ir::Contract op = {.left_sum = ir::axis_range(count + 1, patches.rank()),
                           .right_sum = ir::axis_range(0, count)};
  const ir::Shape& shape = factors.right.shape();
  const ir::Value cotangent =
      reshape(factors.right, ir::joined(ir::first_of(shape, count), {shape.back()}));
  const std::optional<ir::Value> sums = product_in_i16({op, patches, cotangent}, false, arithmetic);
  return sums ? std::optional(move_axis(*sums, count, 0)) : std::nullopt;
}

}  // namespace plait::optimize
