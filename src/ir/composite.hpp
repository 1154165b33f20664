#pragma once

// Nodes that other nodes define: composites, which hold their body, and ops that can build it.

#include <functional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// Builds the results of a region from its parameters.
using Trace = std::function<std::vector<Value>(const std::vector<Value>&)>;
std::shared_ptr<const Function> trace_region(const std::vector<Type>& parameters,
                                             const Trace& trace);

/// A composite node named `kind`, whose body `trace` builds from stand-ins for `operands`. For one
/// with derivative rules of its own, make the node from a `Composite` that has them.
std::vector<Value> composite(std::string kind, const std::vector<Value>& operands,
                             const Trace& trace, AxisList axes = {});

/// The composite that produced `value`, if it is named `kind`.
const Composite* as_composite(const Value& value, std::string_view kind);

/// What `node` means, as a function of its operands. Null unless its op is `Decomposable`.
Region decomposition_of(const Node& node);

}  // namespace plait::ir
