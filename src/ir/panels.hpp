#pragma once

#include "ir/node.hpp"

namespace plait::ir {

/// The same value as `x`, by way of a packed copy: [batch..., panel, depth..., width], in which the
/// remaining axes, flattened and padded with zeros, are cut into panels of `width` columns. The
/// result is a composite whose only operand is that copy. A product reads its right operand from
/// there, and for a weight the copy is folded like any constant.
Value through_panels(const Value& x, const AxisList& batch, const AxisList& depth, int width);

bool is_in_panels(const Value& x);

/// A contraction, or a convolution that is not depthwise.
bool is_product(const Node& node);

}  // namespace plait::ir
