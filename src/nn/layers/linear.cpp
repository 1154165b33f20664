// The layers that are linear in their weights.

#include <cmath>

#include "nn/layers/parameters.hpp"

namespace plait::nn {
namespace {

using tensor::Names;

double inverse_root(std::int64_t fan_in) { return 1 / std::sqrt(static_cast<double>(fan_in)); }

/// A kernel's axis is named apart from the input's, so that the input's can be dynamic.
Axis kernel_axis(Axis spatial) { return tensor::fresh_axis(spatial.name(), {spatial}); }

/// The one axis of a named `weight` that is neither the kernel's nor `output`.
Axis inner_axis(const Tensor& weight, const Axes& spatial, Axis output) {
  Names others = {output};
  for (const AxisRef& axis : spatial) others.push_back(kernel_axis(axis.axis.value()));
  return tensor::without(weight.axes(), others).at(0);
}

}  // namespace

Linear::Linear(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias, Where where)
    : input(axis_or(from, -1)), output(axis_or(to, -1)) {
  const Site site = {"Linear", where};
  const Shape shape = weight_shape(site, {from, to});
  const double bound = inverse_root(from.extent.value());
  weight = centered_uniform(site, key, 0, shape, bound);
  if (with_bias == Bias::yes) bias = centered_uniform(site, key, 1, {to}, bound);
}

Tensor Linear::operator()(const Tensor& x, Where where) const {
  const Site site = {"Linear", where};
  site.require_assigned({"the weight", weight});
  const AxisRef inner = output.axis ? AxisRef(inner_axis(weight, {}, *output.axis)) : AxisRef(0);
  require_input(site, x, input, weight, weight.extent(inner));
  require_free_output(site, x, input, output);
  Tensor y = contract(x, weight, input, inner, where);
  if (bias) y = Operand(y, where) + *bias;
  if (!output.axis) return y;
  return permute(y, tensor::spliced(x.axes(), site.position(x, input), 1, {*output.axis}), where);
}

Conv::Conv(const Tensor& key, const Shape& kernel, const Dim& from, const Dim& to,
           ConvOptions conv_options, Bias with_bias, Where where)
    : input(axis_or(from, 1)), output(axis_or(to, 1)), options(std::move(conv_options)) {
  const Site site = {"Conv", where};
  if (options.groups < 1 || from.extent % options.groups != 0 || to.extent % options.groups != 0) {
    site.fail("{} groups do not divide {} channels and {} features", options.groups,
              to_string(from.extent), to_string(to.extent));
  }
  std::vector<AxisRef> axes;
  for (const Dim& dim : kernel) axes.push_back(axis_or(dim, static_cast<int>(axes.size()) + 2));
  spatial = axes;

  std::vector<Dim> dims(kernel.begin(), kernel.end());
  for (Dim& dim : dims) {
    if (dim.axis) dim.axis = kernel_axis(*dim.axis);
  }
  dims.push_back(from);
  dims.back().extent = from.extent / options.groups;
  const Shape shape = weight_shape(site, ir::joined(dims, {to}));
  std::int64_t fan_in = 1;
  for (const Dim& dim : dims) fan_in *= dim.extent.value();
  weight = centered_uniform(site, key, 0, shape, inverse_root(fan_in));
  if (with_bias == Bias::yes) bias = centered_uniform(site, key, 1, {to}, inverse_root(fan_in));
}

Tensor Conv::operator()(const Tensor& x, Where where) const {
  const Site site = {"Conv", where};
  site.require_assigned({"the weight", weight});
  const int count = static_cast<int>(spatial.size());
  const AxisRef inner =
      output.axis ? AxisRef(inner_axis(weight, spatial, *output.axis)) : AxisRef(count);
  require_input(site, x, input, weight, weight.extent(inner) * options.groups);
  require_free_output(site, x, input, output);
  Tensor y;
  if (inner.axis) {
    std::vector<std::pair<Axis, Axis>> unprimed;
    for (const AxisRef& axis : spatial) unprimed.emplace_back(kernel_axis(*axis.axis), *axis.axis);
    y = conv(rename(x, *input.axis, *inner.axis, where), rename(weight, unprimed, where), spatial,
             inner, options, where);
  } else {
    const ir::AxisList order = ir::joined({count + 1, count}, ir::axis_range(0, count));
    y = conv(x, permute(weight, order, where), options, where);
  }
  return bias ? Operand(y, where) + per_channel(*bias, y, where) : y;
}

Embedding::Embedding(const Tensor& key, const Dim& count, const Dim& features, Where where) {
  const Shape shape = weight_shape({"Embedding", where}, {count, features});
  weight = normal(key, shape, DType::f32, where);
  entries = axis_or(shape[0], 0);
}

Tensor Embedding::operator()(const Tensor& indices, Where where) const {
  const Site site = {"Embedding", where};
  const tensor::Input places = {"the indices", indices};
  site.require_one_kind({places, {"the weight", weight}});
  site.require_integer(places);
  if (!entries.axis) return gather(weight, {indices, where}, entries);
  const Axis features = inner_axis(weight, {}, *entries.axis);
  site.require_new(places, features);
  return gather(permute(weight, {entries, features}, where), {indices, where}, entries);
}

}  // namespace plait::nn
