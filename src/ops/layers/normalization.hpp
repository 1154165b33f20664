#pragma once

// Ops that weigh each element of a float tensor against the others along some axes.

#include <cstdint>

#include "ops/types.hpp"

namespace plait::ops {

Value softmax(const Value& x, const AxisList& axes);
Value log_softmax(const Value& x, const AxisList& axes);
/// 1 at the first maximum over `axes`, which are consecutive, and 0 elsewhere.
Value hardmax(const Value& x, const AxisList& axes);

/// `(x - mean) / sqrt(variance + epsilon)` over `axes`: the heart of layer, instance and group
/// norm. The node has the reciprocal of that root as a second result.
Value standardize(const Value& x, const AxisList& axes, double epsilon);
/// [batch, channels, spatial...], standardized over each group of channels. The result is
/// [batch, groups, channels / groups, spatial...].
Value standardize_groups(const Value& x, std::int64_t groups, double epsilon);
/// `(x - mean) / (sqrt(variance) + epsilon)`.
Value mean_variance_norm(const Value& x, const AxisList& axes, double epsilon);

/// `x / sqrt(mean(x * x) + epsilon)` over `axes`.
Value rms_norm(const Value& x, const AxisList& axes, double epsilon);
/// The reciprocal of that root, widened. The axes stay, with extent 1.
Value inverse_root_mean_square(const Value& x, const AxisList& axes, double epsilon);

enum class VectorNorm : std::uint8_t { l1, l2 };
/// `x` over its norm along `axis`. A vector of zeros stays so.
Value unit_norm(const Value& x, int axis, VectorNorm norm);

/// `values`, whose axes are those of `x` from `axis` on, broadcast to the shape of `x`.
Value per_channel(const Value& values, const Value& x, int axis);

/// Each has an element for each channel.
struct BatchNormWeights {
  Value mean;
  Value variance;
  Value scale;
  Value shift;
};
/// `(x - mean) * scale / sqrt(variance + epsilon) + shift`, with the channels on `axis`.
Value batch_norm(const Value& x, const BatchNormWeights& weights, int axis, double epsilon);

struct LocalResponse {
  /// The number of neighbouring channels.
  std::int64_t size;
  double alpha;
  double beta;
  double bias;
};
/// `x / (bias + alpha * mean(x * x)) ^ beta`, with the mean over neighbours on axis 1.
Value local_response_norm(const Value& x, const LocalResponse& options);

}  // namespace plait::ops
