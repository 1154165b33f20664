#pragma once

#include <functional>
#include <string>

#include "ops/types.hpp"

namespace plait::ops {

/// A composite of one float operand, which `body` gets widened.
///
/// A `.plait` file stores the kind and the body. Derivative rules go by the kind only while the
/// body is still what the op builds, so changing a body costs older files their rules.
Value float_composite(const std::string& kind, const Value& x,
                      const std::function<Value(const Value&)>& body, const AxisList& axes = {});

}  // namespace plait::ops
