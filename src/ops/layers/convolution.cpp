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

}  // namespace plait::ops
