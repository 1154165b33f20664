#pragma once

#include <functional>

#include "ir/node.hpp"
#include "loop/builder.hpp"

namespace plait::schedule {

/// Emits the loop of a While or a Scan. `condition` reads a While's first carried value, and
/// `iteration` gets a Scan's position.
void for_each_iteration(loop::Builder& builder, const ir::Node& loop,
                        const std::function<loop::Register()>& condition,
                        const std::function<void(const sym::Expr&)>& iteration);

}  // namespace plait::schedule
