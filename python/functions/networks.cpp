// The parts of neural networks that have no parameters. C++'s option structs are keywords here.

#include <plait/ops/networks.hpp>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

using GivenSizes = std::optional<SizeList>;
using Spatial = std::optional<Axes>;
using Channels = std::optional<AxisRef>;

Sizes sizes_or_none(const GivenSizes& sizes) { return sizes ? sizes->as_sizes() : Sizes(); }

/// Whether a convolution names its axes. It takes both kinds, or neither.
bool names_axes(const char* op, const Spatial& spatial, const Channels& channels) {
  if (spatial.has_value() == channels.has_value()) return spatial.has_value();
  fail_type(std::string(op) + ": give both `spatial` and `channels`, or neither");
}

Tensor convolve(const Tensor& input, const Tensor& kernel, const Spatial& spatial,
                const Channels& channels, const SizeList& stride, const SizeList& padding,
                const GivenSizes& padding_after, const SizeList& dilation, std::int64_t groups) {
  const ConvOptions options = {stride.as_sizes(), padding.as_sizes(), sizes_or_none(padding_after),
                               dilation.as_sizes(), groups};
  return names_axes("conv", spatial, channels)
             ? conv(input, kernel, spatial.value(), channels.value(), options)
             : conv(input, kernel, options);
}

Tensor convolve_transposed(const Tensor& input, const Tensor& kernel, const Spatial& spatial,
                           const Channels& channels, const SizeList& stride,
                           const SizeList& padding, const GivenSizes& padding_after,
                           const SizeList& dilation, std::int64_t groups,
                           const SizeList& output_padding) {
  const ConvOptions options = {stride.as_sizes(),
                               padding.as_sizes(),
                               sizes_or_none(padding_after),
                               dilation.as_sizes(),
                               groups,
                               output_padding.as_sizes()};
  return names_axes("conv_transpose", spatial, channels)
             ? conv_transpose(input, kernel, spatial.value(), channels.value(), options)
             : conv_transpose(input, kernel, options);
}

Tensor pool_maxima(const Tensor& x, const Spatial& spatial, const SizeList& kernel,
                   const GivenSizes& stride, const SizeList& padding,
                   const GivenSizes& padding_after, const SizeList& dilation) {
  const PoolOptions options = {kernel.as_sizes(), sizes_or_none(stride), padding.as_sizes(),
                               sizes_or_none(padding_after), dilation.as_sizes()};
  return spatial ? max_pool(x, *spatial, options) : max_pool(x, options);
}

Tensor pool_means(const Tensor& x, const Spatial& spatial, const SizeList& kernel,
                  const GivenSizes& stride, const SizeList& padding,
                  const GivenSizes& padding_after, const SizeList& dilation, bool count_padding) {
  const PoolOptions options = {kernel.as_sizes(),   sizes_or_none(stride),
                               padding.as_sizes(),  sizes_or_none(padding_after),
                               dilation.as_sizes(), count_padding};
  return spatial ? average_pool(x, *spatial, options) : average_pool(x, options);
}

Tensor resize(const Tensor& x, const Axes& axes, const SizeList& extents,
              const Hinted<"typing.Literal['nearest', 'linear', 'cubic']">& mode,
              bool align_corners, bool antialias) {
  const int choice = choice_of("mode", mode, {"nearest", "linear", "cubic"});
  return interpolate(x, axes, extents.as_sizes(),
                     {static_cast<Interpolation>(choice), align_corners, antialias});
}

void define_windows(nb::module_& module) {
  module.def("conv", convolve, "x"_a, "weights"_a, "spatial"_a = nb::none(),
             "channels"_a = nb::none(), nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1, "groups"_a = 1,
             "A convolution over one to three axes. As in PyTorch, the kernel is not flipped.\n\n"
             "Each size is one number for all the spatial axes, or a sequence with one for\n"
             "each.\n\n"
             "Args:\n"
             "    x: The input. A positional one is `[batch, channels, spatial...]`.\n"
             "    weights: Positional ones are `[features, channels / groups, spatial...]`.\n"
             "        Named ones have the spatial axes, the channels and one more axis, the\n"
             "        features, which replace the channels in the result.\n"
             "    spatial: For named tensors, the axes along which the kernel slides.\n"
             "    channels: For named tensors, the axis of input channels.\n"
             "    stride: The step between windows.\n"
             "    padding: The zeros that are added before the input.\n"
             "    padding_after: The zeros after the input; by default, the same as `padding`.\n"
             "    dilation: The step between the elements of a window.\n"
             "    groups: The number of groups of channels that are convolved separately.");
  module.def("conv_transpose", convolve_transposed, "x"_a, "weights"_a, "spatial"_a = nb::none(),
             "channels"_a = nb::none(), nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1, "groups"_a = 1,
             "output_padding"_a = 0,
             "A transposed convolution, with the arguments of `conv`.\n\n"
             "The weights have all the channels, and the features of one group.\n"
             "`output_padding` adds positions at the end of each spatial axis of the result.");
  module.def("max_pool", pool_maxima, "x"_a, "spatial"_a = nb::none(), nb::kw_only(),
             "kernel"_a = 2, "stride"_a = nb::none(), "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1,
             "Max pooling: the maximum of each window of size `kernel`.\n\n"
             "By default, the stride is the kernel's size. The other arguments are those of\n"
             "`conv`.");
  module.def("average_pool", pool_means, "x"_a, "spatial"_a = nb::none(), nb::kw_only(),
             "kernel"_a = 2, "stride"_a = nb::none(), "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1, "count_padding"_a = true,
             "Average pooling: the mean of each window of size `kernel`.\n\n"
             "By default, the stride is the kernel's size. If `count_padding` is False, padded\n"
             "positions do not count in the divisor. The other arguments are those of `conv`.");
  module.def(
      "interpolate", resize, "x"_a, "axis"_a, "extents"_a, nb::kw_only(), "mode"_a = "linear",
      "align_corners"_a = false, "antialias"_a = false,
      "Resizes the axes in `axis` to the sizes `extents`, as PyTorch's `interpolate` does.\n\n"
      "`align_corners` and `antialias` apply to the modes \"linear\" and \"cubic\".");
}

void define_norms(nb::module_& module) {
  const auto define_softmax = [&](const char* name, decltype(&softmax) op, const char* doc) {
    const auto call = [op](const Tensor& x, const Axes& axes) {
      return op(x, axes, Where::current());
    };
    module.def(name, call, "x"_a, "axis"_a = -1, doc);
  };
  define_softmax("softmax", softmax, "`exp(x) / sum(exp(x), axis)`, without overflow.");
  define_softmax("log_softmax", log_softmax, "`x - logsumexp(x, axis)`.");
  const auto define_norm = [&](const char* name, decltype(&layer_norm) op, double usual,
                               const char* doc) {
    const auto call = [op](const Tensor& x, const Axes& axes, double epsilon) {
      return op(x, axes, epsilon, Where::current());
    };
    module.def(name, call, "x"_a, "axis"_a = -1, "epsilon"_a = usual, doc);
  };
  define_norm("layer_norm", layer_norm, 1e-5,
              "`(x - mean) / sqrt(variance + epsilon)` over `axis`, with no scale or shift.");
  define_norm("rms_norm", rms_norm, 0x1p-23,
              "`x / sqrt(mean(x * x, axis) + epsilon)`, with no scale.");
  module.def(
      "sparse_cross_entropy",
      [](const Tensor& logits, const Operand& targets, const AxisRef& axis) {
        return sparse_cross_entropy(logits, as_tensor(targets), axis);
      },
      "logits"_a, "targets"_a, "axis"_a = -1,
      "The cross-entropy loss of each example, for integer class labels.\n\n"
      "`axis` is the axis of classes in `logits`, and `targets` has the other axes. The\n"
      "result is `-log_softmax(logits, axis)` at each target. Take its `mean` to get a\n"
      "scalar loss.");
}

void define_attention(nb::module_& module) {
  using Mask = std::optional<Tensor>;
  module.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, bool causal, const Mask& mask,
         std::optional<double> scale) {
        return attention(query, key, value, {causal, mask, scale});
      },
      "query"_a, "key"_a, "value"_a, nb::kw_only(), "causal"_a = false, "mask"_a = nb::none(),
      "scale"_a = nb::none(),
      "Scaled dot-product attention.\n\n"
      "Positional tensors are `[..., queries, width]`, `[..., keys, width]` and `[...,\n"
      "keys, features]`.\n\n"
      "With `causal`, the last query sees all the keys, and each earlier query sees one\n"
      "fewer. A `mask` of bools says which keys are seen, and one of floats is added to\n"
      "the scores. `scale` multiplies the scores, and is `1 / sqrt(width)` by default.");
  module.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, Axis queries, Axis keys,
         Axis width, bool causal, const Mask& mask, std::optional<double> scale) {
        return attention(query, key, value, queries, keys, width, {causal, mask, scale});
      },
      "query"_a, "key"_a, "value"_a, "queries"_a, "keys"_a, "width"_a, nb::kw_only(),
      "causal"_a = false, "mask"_a = nb::none(), "scale"_a = nb::none(),
      "For named tensors, `queries` and `keys` name the two sequence axes, and `width`\n"
      "names the axis of the dot product. The other axes of `query` and `key` are batch\n"
      "axes.");
  module.def(
      "rotary",
      [](const Tensor& x, const Operand& positions, const AxisRef& width, double base,
         bool interleaved, const std::optional<Size>& rotated,
         const std::optional<Tensor>& frequencies) {
        return rotary(x, positions, width, {base, interleaved, rotated, frequencies});
      },
      "x"_a, "positions"_a, "width"_a = -1, nb::kw_only(), "base"_a = RotaryOptions().base,
      "interleaved"_a = false, "rotated"_a = nb::none(), "frequencies"_a = nb::none(),
      "Rotary position embedding (RoPE): rotates pairs of features by their position.\n\n"
      "Args:\n"
      "    x: The queries or the keys.\n"
      "    positions: The position of each token. It broadcasts to the axes of `x`\n"
      "        other than `width`.\n"
      "    width: The axis of features.\n"
      "    base: Pair `i` turns by `position / base ** (2 * i / rotated)`.\n"
      "    interleaved: Whether a pair is two neighbours. Otherwise its two features\n"
      "        lie `rotated / 2` apart.\n"
      "    rotated: How many features turn, from the first on; by default, all.\n"
      "    frequencies: Each pair's angle for one position, to use instead of `base`.");
}

}  // namespace

void define_network_ops(nb::module_& module) {
  define_windows(module);
  define_norms(module);
  define_attention(module);
}

}  // namespace plait::python
