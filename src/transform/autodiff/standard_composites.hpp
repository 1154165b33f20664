#pragma once

#include "ir/function.hpp"

namespace plait::transform {

/// Derivative rules and patterns know some composites by name, but a file may give a name to any
/// body. Makes each whose body is not what Plait builds for that name a user's composite:
///
///     relu { min(max(x, 0), 6) }   becomes   custom.relu { min(max(x, 0), 6) }
ir::Function disown_edited_composites(const ir::Function& f);

}  // namespace plait::transform
