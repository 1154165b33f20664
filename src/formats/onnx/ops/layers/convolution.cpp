// Convolutions and their transposes.

#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/windows.hpp"
#include "ops/composites.hpp"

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

Value finish_conv(Call& call, Value y) {
  if (const auto bias = call.optional_input(2)) {
    require_rank(*bias, 1, 1);
    y = y + broadcast_to(*bias, y.shape());
  }
  return channels_first(y);
}

Value conv(Call& call) {
  const Value x = channels_last(call.float_input(0));
  const Value& weights = call.input(1);
  return finish_conv(call, ir::make(conv_of(call, x, weights), {x, kernel_first(weights)}));
}

/// `ir::conv_transpose` fills a kernel up to whole strides with zeros, which would turn an infinite
/// input into NaN where it does not reach. So the taps beyond the last whole stride go apart.
Value transpose_in_parts(const Value& x, const Value& weights, const ir::Conv& op,
                         const Shape& extents) {
  for (int i = 0; i < std::ssize(op.window); ++i) {
    const WindowAxis& axis = op.window[i];
    const Expr whole = floor_div(axis.kernel, axis.stride) * axis.stride;
    if (!whole.constant() || axis.dilation != 1 || whole == 0 || whole == axis.kernel) continue;
    const auto part = [&](const Expr& first, const Expr& end) {
      ir::Conv narrow = op;
      narrow.window[i] = {end - first, axis.stride, axis.before - first,
                          axis.after - (axis.kernel - end)};
      return transpose_in_parts(widen(x), widen(slice(weights, i, first, end - first)), narrow,
                                extents);
    };
    return cast(part(0, whole) + part(whole, axis.kernel), x.dtype());
  }
  return ir::conv_transpose(x, weights, op, extents);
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
  Shape extents;
  for (int i = 0; i < std::ssize(window); ++i) {
    WindowAxis& axis = window[i];
    const Expr spread_extent = x.shape()[i + 1] * axis.stride;
    const Expr full_extent = spread_extent - axis.stride + span_of(axis) + extra[i];
    if (is_stated || auto_pad(call).starts_with("SAME")) {
      const Expr total = full_extent - (is_stated ? wanted[i] : spread_extent);
      // What `output_shape` asks for beyond the full extent goes at the end, as in ONNX Runtime.
      const Expr shared = is_stated ? max(total, 0) : total;
      axis.before = floor_div(shared + (auto_pad(call) == "SAME_UPPER" ? 0 : 1), 2);
      axis.after = total - axis.before;
    }
    axis.after = axis.after - extra[i];
    extents.push_back(input_extent(axis, x.shape()[i + 1]));
  }
  const Value weights = kernel_first(call.input(1));
  return finish_conv(call, transpose_in_parts(x, weights, {window, groups_of(call)}, extents));
}

/// A depthwise convolution that looks only back, into a history that it hands on.
Values causal_conv(Call& call) {
  const Value& x = call.float_input(0);
  const Value& weights = call.input(1);
  require_rank(x, 3, 3);
  require_rank(weights, 3, 3);
  const std::optional<std::int64_t> channels =
      weights.shape()[0].constant() ? weights.shape()[0].constant() : x.shape()[1].constant();
  if (!channels) fail("the number of channels must be fixed");
  const WindowAxis axis{.kernel = weights.shape()[2], .dilation = call.integer("dilation", 1)};
  const Shape history = {x.shape()[0], x.shape()[1], span_of(axis) - 1};
  const Value past = call.optional_input(3).value_or(ir::zeros({x.dtype(), history}));
  require_shape(call, past, history, "past_state");

  const Value whole = ir::concat({past, x}, 2);
  Value y = finish_conv(
      call, ir::make(ir::Conv{{axis}, *channels}, {channels_last(whole), kernel_first(weights)}));
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") {
    y = cast(widen(y) * sigmoid(widen(y)), x.dtype());
  }
  return {y, slice(whole, 2, x.shape()[2], history[2])};
}

/// Adds each block onto the place in the image that a convolution would have read it from.
Value col_to_im(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 3, 3);
  const Shape image = call.extents(call.input(1), "image_shape");
  const Shape block = call.extents(call.input(2), "block_shape", 1);
  require_length(block.size(), image.size(), "block_shape");
  const Window window = stated_window(call, block);

  // What falls on the padding goes to a spare position, after those of the image.
  const Expr area = product(image);
  const Value places = reshape(ir::iota(area), ir::joined(ir::joined({1}, image), {1}));
  Value targets = patches(places, window, ir::from_extent(area));
  for (int i = 1; i <= std::ssize(window); ++i) targets = move_axis(targets, 2 * i, i);
  const Expr blocks =
      product(extents_between(targets, 1 + static_cast<int>(block.size()), targets.rank()));
  call.require(Relation::equal, x.shape()[2], blocks, "the number of blocks");

  const Shape leading = {x.shape()[0], floor_div(x.shape()[1], product(block))};
  const Value terms = x.dtype() == DType::boolean ? cast(x, DType::i64) : widen(x);
  const Value sums = scatter_add(ir::zeros({terms.dtype(), ir::joined(leading, {area + 1})}),
                                 targets, reshape(terms, ir::joined(leading, targets.shape())), 2);
  return cast(reshape(slice(sums, 2, 0, area), ir::joined(leading, image)), x.dtype());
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
