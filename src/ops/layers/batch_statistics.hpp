#pragma once

// The statistics of a batch norm in training mode. They are one composite, so that the graph shows
// which weights are running averages even where no result of the model needs their next values.

#include <functional>
#include <vector>

#include "ops/types.hpp"

namespace plait::ops {

/// Takes `x`, the running mean, the running variance and the momentum, which have one dtype. Gives
/// the mean and the variance of `x` over `axes`, and then the next running ones.
Values batch_statistics(const Values& operands, const AxisList& axes);

/// The composite of `node`, if `batch_statistics` has made it.
const ir::Composite* as_batch_statistics(const ir::Node& node);

/// The formula of `batch_statistics`, with `average` for the mean over `axes`.
Values batch_statistics_by(const std::function<Value(const Value&)>& average,
                           const Values& operands, const AxisList& axes);

}  // namespace plait::ops
