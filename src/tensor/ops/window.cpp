// Convolutions and pools. The primitives take [batch, spatial..., channels], whatever order the
// user's axes have; the permutes on either side are index maps, and cancel between layers.

#include "ir/windows.hpp"
#include "ops/layers/convolution.hpp"
#include "ops/layers/pooling.hpp"
#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

/// The parts that the axes of an input play.
struct Layout {
  AxisList batch;
  AxisList spatial;
  /// One axis; or none, for a pool over all the axes.
  AxisList channels;

  [[nodiscard]] AxisList order() const { return ir::joined(ir::joined(batch, spatial), channels); }

  [[nodiscard]] Value to_channels_last(const Value& x) const {
    const auto volume = [&](const AxisList& axes) { return product(ir::pick(x.shape(), axes)); };
    const ir::Shape middle = ir::pick(x.shape(), spatial);
    return reshape(permute(x, order()),
                   spliced<Expr>({volume(batch), volume(channels)}, 1, 0, middle));
  }

  /// The inverse, for a result `y` of the input `x`.
  [[nodiscard]] Value restore(const Value& y, const Value& x) const {
    ir::Shape shape = ir::joined(ir::pick(x.shape(), batch), ir::spatial_extents(y.shape()));
    if (!channels.empty()) shape.push_back(y.shape().back());
    return permute(reshape(y, shape), ir::inverse_permutation(order()));
  }
};

/// The spatial axes of PyTorch's layout.
Axes trailing_axes(const Site& site, const Tensor& x) {
  if (!x.axes().empty()) site.fail("the input {} is named: list its spatial axes", shape_text(x));
  if (x.rank() < 3) site.fail("the input {} must be [batch, channels, spatial...]", shape_text(x));
  return ir::axis_range(2, x.rank());
}

AxisList spatial_positions(const Site& site, const Tensor& x, const Axes& spatial) {
  if (spatial.size() < 1 || spatial.size() > 3) {
    site.fail("it takes one to three spatial axes of {}, not {}", shape_text(x), spatial.size());
  }
  return site.positions(x, spatial);
}

ir::Shape per_axis(const Site& site, std::string_view name, const Sizes& sizes, std::size_t count,
                   std::optional<int> lowest = std::nullopt) {
  if (sizes.values.size() != 1 && sizes.values.size() != count) {
    const bool has_both_ends = name == "padding" && sizes.values.size() == 2 * count;
    site.fail("{} has {} sizes for {} spatial axes{}", name, sizes.values.size(), count,
              has_both_ends ? "; to pad the two ends differently, also set padding_after" : "");
  }
  ir::Shape extents;
  for (const Size& size : sizes.values) {
    extents.push_back(to_expr(size));
    if (lowest && prove_less(extents.back(), *lowest)) {
      site.mismatch("{} must be at least {}, not {}", name, *lowest, to_string(size));
    }
  }
  return extents.size() == count ? extents : ir::Shape(count, extents[0]);
}

const Sizes& or_else(const Sizes& sizes, const Sizes& fallback) {
  return sizes.values.empty() ? fallback : sizes;
}

template <class Options>
ir::Window window_of(const Site& site, const ir::Shape& kernel, const Sizes& stride,
                     const Options& options) {
  const std::size_t count = kernel.size();
  const ir::Shape strides = per_axis(site, "stride", stride, count, 1);
  const ir::Shape before = per_axis(site, "padding", options.padding, count);
  const ir::Shape after =
      per_axis(site, "padding_after", or_else(options.padding_after, options.padding), count);
  const ir::Shape dilations = per_axis(site, "dilation", options.dilation, count, 1);
  ir::Window window;
  for (std::size_t i = 0; i < count; ++i) {
    window.push_back({kernel[i], strides[i], before[i], after[i], dilations[i]});
  }
  return window;
}

void require_room(const Site& site, const Tensor& x, const Layout& layout,
                  const ir::Window& window) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    const int axis = layout.spatial[i];
    if (!prove_less(window[i].output_extent(type_of(x).shape[axis]), 0)) continue;
    site.mismatch("{} of the input {} is too short for a kernel of {}", axis_text(x, axis),
                  shape_text(x), to_string(window[i].kernel));
  }
}

/// A convolution or its transpose, with its axes found and checked.
struct Filter {
  Layout layout;
  /// Of the weights: [kernel..., channels, features].
  AxisList order;
  Names names;
  ir::Conv op;
};

Filter filter_of(const Site& site, const Input& x, const Input& weights, const Axes& spatial,
                 const AxisRef& channels, const ConvOptions& options) {
  const bool named = site.require_one_kind({x, weights});
  const AxisList positions = spatial_positions(site, x.tensor, spatial);
  std::vector<AxisRef> shared(spatial.begin(), spatial.end());
  shared.push_back(channels);
  const AxisList used = site.positions(x.tensor, shared);
  if (weights.tensor.rank() != std::ssize(used) + 1) {
    site.fail("{} must have the spatial axes and the channels of {}, and one axis of features",
              weights.text(), x.text());
  }
  if (options.groups < 1) site.fail("groups must be at least 1, not {}", options.groups);

  Filter filter = {{ir::other_axes(x.tensor.rank(), used), positions, {used.back()}},
                   site.positions(weights.tensor, shared),
                   x.names()};
  const ir::Shape kernel = ir::pick(type_of(weights.tensor).shape, filter.order);
  filter.op = {window_of(site, {kernel.begin(), kernel.end() - 1}, options.stride, options),
               options.groups};
  filter.order.push_back(ir::other_axes(weights.tensor.rank(), filter.order).front());
  if (named) {
    filter.names[used.back()] = weights.names()[filter.order.back()];
    site.require_new(x, filter.names[used.back()]);
  }
  return filter;
}

void require_groups(const Site& site, const Input& x, int axis, std::int64_t groups) {
  if (!prove_different(mod(x.extent(axis), groups), 0)) return;
  site.mismatch("{} groups do not divide {} of {}", groups, axis_text(x.tensor, axis), x.text());
}

/// `weights` have their channels on axis 0 if `channels_first`, and else where `x` has them.
Tensor transposed(const Site& site, const Tensor& x, const Tensor& weights, const Axes& spatial,
                  const AxisRef& channels, const ConvOptions& options, bool channels_first) {
  const Input input = {"the input", x};
  const Input kernel = {"the weights", weights};
  site.require_one_dtype(input, kernel);
  Filter filter = filter_of(site, input, kernel, spatial, channels, options);
  // The weights are those of the convolution that leads from the features to the channels.
  if (!channels_first) std::swap(filter.order[spatial.size()], filter.order.back());
  const int own = filter.layout.channels[0];
  require_groups(site, input, own, options.groups);
  const ir::Shape extra =
      per_axis(site, "output_padding", options.output_padding, spatial.size(), 0);
  for (std::size_t i = 0; i < extra.size(); ++i) {
    // More positions at the end are less padding there.
    ir::WindowAxis& axis = filter.op.window[i];
    axis.after = axis.after - extra[i];
    if (prove_less(input_extent(axis, input.extent(filter.layout.spatial[i])), 0)) {
      site.mismatch("{} of {} is too short for the padding", axis_text(x, filter.layout.spatial[i]),
                    input.text());
    }
  }
  return make_tensor({x, weights}, filter.names, site.where, [&](const Values& v) {
    const Value w =
        permute(site.agree(input, own, kernel, filter.order.back(), v[1]), filter.order);
    const Value image = filter.layout.to_channels_last(v[0]);
    return filter.layout.restore(ops::transposed_conv(image, w, filter.op), v[0]);
  });
}

Tensor pool(const Site& site, const Tensor& x, const Axes& spatial, const PoolOptions& options,
            const std::function<Value(const Value&, const ir::Window&)>& build) {
  Layout layout = {.spatial = spatial_positions(site, x, spatial)};
  layout.batch = ir::other_axes(x.rank(), layout.spatial);
  if (!layout.batch.empty()) {
    layout.channels = {layout.batch.back()};
    layout.batch.pop_back();
  }
  const ir::Shape kernel = per_axis(site, "kernel", options.kernel, spatial.size(), 1);
  const ir::Window window =
      window_of(site, kernel, or_else(options.stride, options.kernel), options);
  require_room(site, x, layout, window);
  return make_tensor({x}, x.axes(), site.where, [&](const Values& v) {
    return layout.restore(build(layout.to_channels_last(v[0]), window), v[0]);
  });
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weights, const Axes& spatial, AxisRef channels,
            const ConvOptions& options, Where where) {
  const Site site = {"conv", where};
  const Input input = {"the input", x};
  const Input kernel = {"the weights", weights};
  if (byte_size(x.dtype()) > 1 || byte_size(weights.dtype()) > 1) {
    site.require_one_dtype(input, kernel);
  }
  if (options.output_padding.values != std::vector<Size>{0}) {
    site.fail("output_padding is for conv_transpose");
  }
  const Filter filter = filter_of(site, input, kernel, spatial, channels, options);
  require_room(site, x, filter.layout, filter.op.window);
  require_groups(site, kernel, filter.order.back(), options.groups);
  const int own = filter.layout.channels[0];
  const int theirs = filter.order[spatial.size()];
  if (options.groups > 1 &&
      prove_different(input.extent(own), kernel.extent(theirs) * options.groups)) {
    site.mismatch("{} of {} must be {} groups of that of {}", axis_text(x, own), input.text(),
                  options.groups, kernel.text());
  }
  return make_tensor({x, weights}, filter.names, where, [&](Values v) {
    if (options.groups == 1) v[1] = site.agree(input, own, kernel, theirs, v[1]);
    const Value image = filter.layout.to_channels_last(v[0]);
    return filter.layout.restore(ir::make(filter.op, {image, permute(v[1], filter.order)}), v[0]);
  });
}

Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options, Where where) {
  return conv(x, weights, trailing_axes({"conv", where}, x), 1, options, where);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const Axes& spatial, AxisRef channels,
                      const ConvOptions& options, Where where) {
  return transposed({"conv_transpose", where}, x, weights, spatial, channels, options, false);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options,
                      Where where) {
  const Site site = {"conv_transpose", where};
  return transposed(site, x, weights, trailing_axes(site, x), 1, options, true);
}

Tensor max_pool(const Tensor& x, const Axes& spatial, const PoolOptions& options, Where where) {
  return pool({"max_pool", where}, x, spatial, options, ops::max_pool);
}

Tensor max_pool(const Tensor& x, const PoolOptions& options, Where where) {
  return max_pool(x, trailing_axes({"max_pool", where}, x), options, where);
}

Tensor average_pool(const Tensor& x, const Axes& spatial, const PoolOptions& options, Where where) {
  const Site site = {"average_pool", where};
  site.require_float({"the input", x});
  return pool(site, x, spatial, options, [&](const Value& v, const ir::Window& window) {
    return ops::average_pool(v, window, {.counts_padding = options.count_padding});
  });
}

Tensor average_pool(const Tensor& x, const PoolOptions& options, Where where) {
  return average_pool(x, trailing_axes({"average_pool", where}, x), options, where);
}

}  // namespace plait
