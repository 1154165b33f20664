#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// A composite node named `kind`, whose body `trace` builds from stand-ins for `operands`.
std::vector<Value> composite(
    std::string kind, const std::vector<Value>& operands,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& trace);

/// The composite that produced `value`, if it is named `kind`.
const Composite* as_composite(const Value& value, std::string_view kind);

// The standard composites. For f16 and bf16 they compute in f32 and round once.

Value relu(const Value& x);
Value sigmoid(const Value& x);
Value softplus(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);
Value softmax(const Value& x, const AxisList& axes);
Value log_softmax(const Value& x, const AxisList& axes);
/// `(x - mean) / sqrt(variance + epsilon)` over `axes`: the heart of layer, instance and group
/// norm.
Value standardize(const Value& x, const AxisList& axes, double epsilon);

}  // namespace plait::ir
