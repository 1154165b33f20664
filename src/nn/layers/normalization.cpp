// The layers that normalize, and dropout.

#include "ops/layers/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "nn/layers/parameters.hpp"
#include "ops/math/reduction.hpp"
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

/// `value`, which stands for `weight`, with the extent that `x` has on the axis `channels`.
ir::Value fit_to_channels(const Site& site, const Tensor& x, int channels,
                          const tensor::Input& weight, const ir::Value& value) {
  const tensor::Input input = {"the input", x};
  if (weight.tensor.rank() != 1) site.fail("{} must have one axis", weight.text());
  if (site.require_one_kind({input, weight})) {
    site.require_axes(weight, {x.axes()[channels]}, "the channels");
  }
  return site.agree(input, channels, weight, 0, value);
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
  const Site site = {"RMSNorm", where};
  const int features = site.position(x, checked_axis(site, x, weight, -1));
  site.require_float({"the input", x});
  const Tensor y = tensor::make_tensor({x}, x.axes(), where, [&](const tensor::Values& v) {
    return ops::rms_norm(v[0], {features}, epsilon);
  });
  return Operand(y, where) * weight;
}

BatchNorm::BatchNorm(const Dim& channels, Where where)
    : weight(filled({"BatchNorm", where}, channels, 1)),
      bias(filled({"BatchNorm", where}, channels, 0)),
      running_mean(filled({"BatchNorm", where}, channels, 0)),
      running_var(filled({"BatchNorm", where}, channels, 1)) {}

Tensor BatchNorm::operator()(const Tensor& x, Where where) const {
  const Site site = {"BatchNorm", where};
  const int channels = site.position(x, checked_axis(site, x, weight, 1));
  site.require_float({"the input", x});
  const std::vector<Tensor> operands = {x, detach(running_mean), detach(running_var), weight, bias};
  return tensor::make_tensor(operands, x.axes(), where, [&](const tensor::Values& v) {
    const auto fitted = [&](int i, std::string_view role) {
      return fit_to_channels(site, x, channels, {role, operands[i]}, v[i]);
    };
    const ops::BatchNormWeights weights = {fitted(1, "the running mean"),
                                           fitted(2, "the running variance"),
                                           fitted(3, "the weight"), fitted(4, "the bias")};
    return ops::batch_norm(v[0], weights, channels, epsilon);
  });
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
  const Tensor variance =
      tensor::make_tensor({seen}, average.axes(), where, [&](const tensor::Values& v) {
        // A count that turns out 1 must not divide by 0.
        const ir::Expr correction = min(tensor::to_expr(count) - 1, 1);
        return ops::variance(v[0], ir::other_axes(x.rank(), {channels}), false, correction);
      });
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
