#include "ops/layers/convolution.hpp"

#include "base/error.hpp"
#include "ir/windows.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/layers/window.hpp"

namespace plait::ops {

Value plus_bias(const Value& y, const std::optional<Value>& bias) {
  if (!bias) return y;
  require_rank(*bias, 1, 1);
  return y + broadcast_to(*bias, y.shape());
}

Value transposed_conv(const Value& x, const Value& weights, const Conv& op) {
  Shape extents;
  for (std::size_t i = 0; i < op.window.size(); ++i) {
    extents.push_back(input_extent(op.window[i], x.shape()[i + 1]));
  }
  return conv_transpose(x, weights, op, extents);
}

CausalConvResult causal_conv(Context& context, const Value& x, const CausalConv& layer,
                             const std::optional<Value>& past) {
  const Value& weights = layer.weights;
  require_rank(x, 3, 3);
  require_rank(weights, 3, 3);
  const std::optional<std::int64_t> channels =
      weights.shape()[0].constant() ? weights.shape()[0].constant() : x.shape()[1].constant();
  if (!channels) fail("the number of channels must be fixed");
  const WindowAxis axis{.kernel = weights.shape()[2], .dilation = layer.dilation};
  const Shape history = {x.shape()[0], x.shape()[1], span_of(axis) - 1};
  const Value earlier = past.value_or(zeros({x.dtype(), history}));
  require_shape(context, earlier, history, "past_state");

  const Value whole = concat({earlier, x}, 2);
  const Value y = make(Conv{{axis}, *channels}, {channels_last(whole), kernel_first(weights)});
  return {channels_first(plus_bias(y, layer.bias)), slice(whole, 2, x.shape()[2], history[2])};
}

Value col_to_im(Context& context, const Value& x, const Shape& image, const Window& window) {
  require_rank(x, 3, 3);
  const int count = static_cast<int>(window.size());
  // What falls on the padding goes to a spare position, after those of the image.
  const Expr area = product(image);
  const Value places = reshape(iota(area), joined(joined({1}, image), {1}));
  Value targets = patches(places, window, from_extent(area));
  for (int i = 1; i <= count; ++i) targets = move_axis(targets, 2 * i, i);
  const Expr taps = product(extents_between(targets, 1, 1 + count));
  const Expr blocks = product(extents_between(targets, 1 + count, targets.rank()));
  context.require(Relation::equal, x.shape()[2], blocks, "the number of blocks");

  const Shape leading = {x.shape()[0], floor_div(x.shape()[1], taps)};
  const Value terms = x.dtype() == DType::boolean ? cast(x, DType::i64) : widen(x);
  const Value sums = scatter_add(zeros({terms.dtype(), joined(leading, {area + 1})}), targets,
                                 reshape(terms, joined(leading, targets.shape())), 2);
  return cast(reshape(slice(sums, 2, 0, area), joined(leading, image)), x.dtype());
}

}  // namespace plait::ops
