// Convolutions and their transposes.

#include "ops/layers/convolution.hpp"

#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/images/fold.hpp"
#include "ops/layers/activation.hpp"

namespace plait::onnx {
namespace {

/// The spatial extents of weights in ONNX's layout.
Shape kernel_of(Call& call, const Value& weights, const Value& x) {
  require_rank(weights, x.rank(), x.rank());
  Shape kernel = extents_between(weights, 2, weights.rank());
  if (call.integers("kernel_shape", Integers{}).empty()) return kernel;
  const Integers stated = per_axis(call, "kernel_shape", kernel.size(), 1);
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    call.require(Relation::equal, kernel[i], stated[i], "the weights' extent and kernel_shape");
  }
  return ir::to_shape(stated);
}

std::int64_t groups_of(Call& call) { return positive_attribute(call, "group", 1); }

Value finish_conv(Call& call, const Value& y) {
  return channels_first(ops::plus_bias(y, call.optional_input(2)));
}

Value conv(Call& call) {
  const Value x = channels_last(call.float_input(0));
  const Value& weights = call.input(1);
  return finish_conv(call, ir::make(conv_of(call, x, weights), {x, kernel_first(weights)}));
}

/// The spatial extents that `output_shape` asks for, if any. Some converters put the batch and the
/// channels before them, which the operands decide.
Integers stated_output_shape(Call& call, std::size_t count) {
  Integers extents = call.integers("output_shape", Integers{});
  if (extents.size() == count + 2) extents = ir::rest_of(extents, 2);
  if (!extents.empty()) require_length(extents.size(), count, "output_shape");
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail("output_shape must be at least 0, not {}", extent);
  }
  return extents;
}

Value conv_transpose(Call& call) {
  const Value x = channels_last(call.float_input(0));
  const Shape kernel = kernel_of(call, call.input(1), x);
  Window window = stated_window(call, kernel);
  const Integers extra = per_axis(call, "output_padding", kernel.size(), 0);
  const Integers wanted = stated_output_shape(call, kernel.size());
  const bool is_stated = !wanted.empty();
  for (int i = 0; i < std::ssize(window); ++i) {
    WindowAxis& axis = window[i];
    const Expr spread_extent = x.shape()[i + 1] * axis.stride;
    const Expr full_extent = spread_extent - axis.stride + ops::span_of(axis) + extra[i];
    if (is_stated || auto_pad(call).starts_with("SAME")) {
      const Expr total = full_extent - (is_stated ? wanted[i] : spread_extent);
      // What `output_shape` asks for beyond the full extent goes at the end, as in ONNX Runtime.
      const Expr shared = is_stated ? max(total, 0) : total;
      axis.before = floor_div(shared + (auto_pad(call) == "SAME_UPPER" ? 0 : 1), 2);
      axis.after = total - axis.before;
    }
    axis.after = axis.after - extra[i];
  }
  const Value weights = kernel_first(call.input(1));
  return finish_conv(call, ops::transposed_conv(x, weights, {window, groups_of(call)}));
}

Values causal_conv(Call& call) {
  const Value& x = call.float_input(0);
  const ops::CausalConv layer = {call.input(1), call.optional_input(2),
                                 call.integer("dilation", 1)};
  const auto [y, history] = ops::causal_conv(call, x, layer, call.optional_input(3));
  const bool activates = call.choice("activation", {"none", "silu", "swish"}) != "none";
  return {activates ? ops::silu(y) : y, history};
}

Value col_to_im(Call& call) {
  const Value& x = call.input(0);
  const Shape image = call.extents(call.input(1), "image_shape");
  const Shape block = call.extents(call.input(2), "block_shape", 1);
  require_length(block.size(), image.size(), "block_shape");
  return ops::col_to_im(call, x, image, stated_window(call, block));
}

}  // namespace

ir::Conv conv_of(Call& call, const Value& x, const Value& weights) {
  return {padded_window(call, x, kernel_of(call, weights, x)), groups_of(call)};
}

OpRows convolution_ops() {
  return {
      {"CausalConvWithState", causal_conv},
      {"Col2Im", col_to_im},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
  };
}

}  // namespace plait::onnx
