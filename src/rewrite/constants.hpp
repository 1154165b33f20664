#pragma once

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::rewrite {

/// Whether the node's operands alone decide its results: it is no parameter, and it neither
/// mentions nor binds a symbol.
bool is_static(const ir::Node& node);

/// The nodes that depend only on constants and have static shapes, the constants included.
std::unordered_set<const ir::Node*> constant_nodes(const ir::Function& f);

}  // namespace plait::rewrite
