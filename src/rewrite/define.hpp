#pragma once

#include "ir/custom.hpp"
#include "ir/function.hpp"

namespace plait::rewrite {

/// Replaces each opaque node that has a definition, in all regions; of several, the last holds.
/// Throws `Error` if one gives other types than the node has.
ir::Function define_opaque_nodes(const ir::Function& f, const ir::Definitions& definitions);

}  // namespace plait::rewrite
