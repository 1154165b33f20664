#pragma once

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::rewrite {

/// Whether the node can be computed ahead from its operands alone: it is no parameter, loop, branch
/// or custom op, and it neither mentions nor binds a symbol.
bool is_static(const ir::Node& node);

/// The nodes that depend only on weights and constants and have static shapes, those included.
std::unordered_set<const ir::Node*> constant_nodes(const ir::Function& f);

}  // namespace plait::rewrite
