#pragma once

// The statistics of a batch norm in training mode. They are one composite, so that the graph shows
// which weights are running averages even where no result of the model needs their next values.

#include <functional>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// Takes `x`, the running mean, the running variance and the momentum, which have one dtype. Gives
/// the mean and the variance of `x` over `axes`, and then the next running ones.
std::vector<Value> batch_statistics(const std::vector<Value>& operands, const AxisList& axes);

/// The composite of `node`, if `batch_statistics` has made it.
const Composite* as_batch_statistics(const Node& node);

/// The formula of `batch_statistics`, with `average` for the mean over `axes`.
std::vector<Value> batch_statistics_by(const std::function<Value(const Value&)>& average,
                                       const std::vector<Value>& operands, const AxisList& axes);

}  // namespace plait::ir
