#pragma once

// A pool or a convolution on [batch, channels, spatial...], whose kernel takes one channel's plane
// at a time, with vectors along the width. It is a composite, for the scheduler.

#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// The window of a `Pool` or a `Conv`; null for any other op.
const Window* window_of(const Op& op);

/// `op` is a `Pool` or a `Conv` whose kernels, strides and dilations are constants. `operands` are
/// the image, and any weights as [features, channels / groups, kernel...].
Value window_on_planes(const Op& op, const std::vector<Value>& operands);

/// The `Pool` or `Conv` in the body of such a value; null for any other.
const Node* planar_window(const Value& x);

}  // namespace plait::ir
