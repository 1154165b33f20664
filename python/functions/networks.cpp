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
             "Cross-correlation over one to three axes. By default, the layout is PyTorch's.\n\n"
             "Named weights have the spatial axes, the channels, and the features, which take the "
             "channels' place.");
  module.def("conv_transpose", convolve_transposed, "x"_a, "weights"_a, "spatial"_a = nb::none(),
             "channels"_a = nb::none(), nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1, "groups"_a = 1,
             "output_padding"_a = 0,
             "The transpose of `conv`. The weights have all the channels, and a group's features.");
  module.def("max_pool", pool_maxima, "x"_a, "spatial"_a = nb::none(), nb::kw_only(),
             "kernel"_a = 2, "stride"_a = nb::none(), "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1,
             "The maximum of each window. By default, the stride is the kernel.");
  module.def("average_pool", pool_means, "x"_a, "spatial"_a = nb::none(), nb::kw_only(),
             "kernel"_a = 2, "stride"_a = nb::none(), "padding"_a = 0,
             "padding_after"_a = nb::none(), "dilation"_a = 1, "count_padding"_a = true,
             "The mean of each window. By default, the stride is the kernel.");
  module.def("interpolate", resize, "x"_a, "axis"_a, "extents"_a, nb::kw_only(),
             "mode"_a = "linear", "align_corners"_a = false, "antialias"_a = false,
             "Resizes some axes, as PyTorch's `interpolate` does.");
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
  define_norm("layer_norm", layer_norm, 1e-5, "`(x - mean) / sqrt(variance + epsilon)`.");
  define_norm("rms_norm", rms_norm, 0x1p-23, "`x / sqrt(mean(x * x) + epsilon)`.");
  module.def(
      "sparse_cross_entropy",
      [](const Tensor& logits, const Operand& targets, const AxisRef& axis) {
        return sparse_cross_entropy(logits, as_tensor(targets), axis);
      },
      "logits"_a, "targets"_a, "axis"_a = -1,
      "`-log_softmax(logits, axis)` at each of the integers `targets`. It is not reduced.");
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
      "Scaled dot-product attention of [..., queries, width], [..., keys, width] and "
      "[..., keys, features].\n\n"
      "With `causal`, the last query sees all the keys. A mask of bools says which are seen, and "
      "one of floats\nadds to the scores.");
  module.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, Axis queries, Axis keys,
         Axis width, bool causal, const Mask& mask, std::optional<double> scale) {
        return attention(query, key, value, queries, keys, width, {causal, mask, scale});
      },
      "query"_a, "key"_a, "value"_a, "queries"_a, "keys"_a, "width"_a, nb::kw_only(),
      "causal"_a = false, "mask"_a = nb::none(), "scale"_a = nb::none(),
      "The same by name. The other axes of `query` and `key` are batch axes.");
  module.def(
      "rotary",
      [](const Tensor& x, const Operand& positions, const AxisRef& width, double base,
         bool interleaved, const std::optional<Size>& rotated,
         const std::optional<Tensor>& frequencies) {
        return rotary(x, positions, width, {base, interleaved, rotated, frequencies});
      },
      "x"_a, "positions"_a, "width"_a = -1, nb::kw_only(), "base"_a = RotaryOptions().base,
      "interleaved"_a = false, "rotated"_a = nb::none(), "frequencies"_a = nb::none(),
      "Rotary position embedding: turns pairs of the features along `width`.\n\n"
      "`positions` broadcast to the other axes. Pair i turns by position / base ** (2 * i / "
      "rotated),\nunless `frequencies` are given. A pair is two neighbours if `interleaved`, and "
      "else half of `rotated` apart.");
}

}  // namespace

void define_network_ops(nb::module_& module) {
  define_windows(module);
  define_norms(module);
  define_attention(module);
}

}  // namespace plait::python
