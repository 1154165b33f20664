#pragma once

// A *chosen* weight is one position of a stored tensor, which the run picks: one expert of a
// mixture, for instance.

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::optimize {

/// The nodes that follow from weights alone, chosen ones included. So are quantized weights that
/// come as arguments: to pack their codes in the call costs less than to widen them.
std::unordered_set<const ir::Node*> weight_nodes(const ir::Function& f);

/// Packs all that may be chosen, so that a call only picks its panels:
///
///     x @ from_panels(pack(w[e]))   becomes   x @ from_panels(vmap(pack)(w)[e])
ir::Function pack_every_choice(const ir::Function& f);

}  // namespace plait::optimize
