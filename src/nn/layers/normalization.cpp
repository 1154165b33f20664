// The layers that normalize, and dropout.

#include <algorithm>
#include <cmath>

#include "nn/layers/parameters.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait::nn {
namespace {

Tensor filled(const Site& site, const Dim& dim, float value) {
  return full(weight_shape(site, {dim}), {value, site.where});
}

/// The axis of `x` that `weight` runs along: its own, or else `position`.
AxisRef checked_axis(const Site& site, const Tensor& x, const Tensor& weight, int position) {
  const Dim dim = weight.shape()[0];
  require_input(site, x, axis_or(dim, position), weight, dim.extent);
  return axis_or(dim, position);
}

Tensor widen(const Tensor& x) { return cast(x, widened(x.dtype())); }

/// A mean over the features that lines up with `x`: a positional one keeps its last axis.
Tensor feature_mean(const Tensor& x, const AxisRef& axis, Where where) {
  const Tensor average = mean(x, axis, where);
  return axis.axis ? average : broadcast(average, {1}, where);
}

}  // namespace

LayerNorm::LayerNorm(const Dim& features, Where where)
    : weight(filled({"LayerNorm", where}, features, 1)),
      bias(filled({"LayerNorm", where}, features, 0)) {}

Tensor LayerNorm::operator()(const Tensor& x, Where where) const {
  const AxisRef features = checked_axis({"LayerNorm", where}, x, weight, -1);
  return Operand(Operand(layer_norm(x, features, epsilon, where), where) * weight, where) + bias;
}

RMSNorm::RMSNorm(const Dim& features, Where where)
    : weight(filled({"RMSNorm", where}, features, 1)) {}

Tensor RMSNorm::operator()(const Tensor& x, Where where) const {
  const AxisRef features = checked_axis({"RMSNorm", where}, x, weight, -1);
  const Tensor wide = widen(x);
  const Tensor scale = reciprocal(sqrt(feature_mean(wide * wide, features, where) + epsilon));
  return Operand(cast(wide * scale, x.dtype()), where) * weight;
}

BatchNorm::BatchNorm(const Dim& channels, Where where)
    : weight(filled({"BatchNorm", where}, channels, 1)),
      bias(filled({"BatchNorm", where}, channels, 0)),
      running_mean(filled({"BatchNorm", where}, channels, 0)),
      running_var(filled({"BatchNorm", where}, channels, 1)) {}

Tensor BatchNorm::operator()(const Tensor& x, Where where) const {
  checked_axis({"BatchNorm", where}, x, weight, 1);
  const auto spread = [&](const Tensor& values) { return per_channel(widen(values), x, where); };
  const Tensor scale = widen(weight) / sqrt(widen(detach(running_var)) + epsilon);
  const Tensor centered = Operand(widen(x), where) - spread(detach(running_mean));
  return cast(centered * spread(scale) + spread(bias), x.dtype());
}

Tensor BatchNorm::train(const Tensor& x, Where where) {
  const Site site = {"BatchNorm", where};
  const int channels = site.position(x, checked_axis(site, x, weight, 1));
  const Shape shape = x.shape();
  std::vector<AxisRef> others;
  Size count = 1;
  for (const int axis : ir::other_axes(x.rank(), {channels})) {
    others.push_back(axis_or(shape[axis], axis));
    count = count * shape[axis].extent;
  }
  if (count == 0 || count == 1) {
    site.mismatch("training needs more than one value for each channel of {}", to_string(shape));
  }
  const Tensor y =
      Operand(layer_norm(x, others, epsilon, where), where) * per_channel(weight, x, where) +
      per_channel(bias, x, where);

  // The running variance is the unbiased estimate, as in PyTorch.
  const Tensor seen = widen(detach(x));
  const Tensor average = mean(seen, others);
  const Tensor centered = seen - per_channel(average, x, where);
  const Tensor variance =
      sum(centered * centered, others) / maximum(full({}, count - 1, seen.dtype()), 1);
  const auto moved = [&](const Tensor& running, const Tensor& latest) {
    return cast(widen(detach(running)) * (1 - momentum) + latest * momentum, running.dtype());
  };
  // As results of one step, the statistics are computed whenever `y` is. Alone, they would stay
  // pending in a lazy loop, and keep every batch.
  const std::vector<Tensor> parts = {y, moved(running_mean, average), moved(running_var, variance)};
  const std::vector<Tensor> outputs = tensor::make_tensors(
      parts, tensor::names_of(parts), where, [](const tensor::Values& values) { return values; });
  running_mean = outputs[1];
  running_var = outputs[2];
  return outputs[0];
}

Tensor Dropout::operator()(const Tensor& x, const std::optional<Tensor>& key, Where where) const {
  const Site site = {"Dropout", where};
  if (std::isnan(rate) || rate < 0 || rate > 1) {
    site.fail("the rate must be from 0 to 1, not {}", rate);
  }
  site.require_float({"the input", x});
  if (!key || rate == 0) return x;
  // Drawn in the order of the names, so that the order of the axes changes nothing.
  const Shape shape = x.shape();
  std::vector<Dim> dims(shape.begin(), shape.end());
  if (!x.axes().empty()) {
    std::ranges::sort(dims, {}, [](const Dim& dim) { return dim.axis->name(); });
  }
  const Tensor kept = expand(uniform(*key, dims, DType::f32, where), shape) >= rate;
  return select(kept, x * (rate < 1 ? 1 / (1 - rate) : 0), 0);
}

}  // namespace plait::nn
