#pragma once

#include <functional>

#include "ir/function.hpp"

namespace plait::transform {

/// `f`, with the nodes that are `chosen` within `place`. Parameters are everywhere, and so stay.
/// Throws `Error` for a place that makes no sense.
ir::Function put_within(const ir::Function& f, const Place& place,
                        const std::function<bool(const ir::Node&)>& chosen);

bool has_places(const ir::Function& f);
/// Whether a node has a rank, or sums over them.
bool involves_ranks(const ir::Function& f);
/// The fewest ranks that its places fit; 0 if they name none.
int ranks_needed(const ir::Function& f);

}  // namespace plait::transform
