#pragma once

#include "ir/function.hpp"

namespace plait::driver {

/// Gives spare room to each carried value that a loop makes longer, as spare_room.hpp describes:
///
///     cache = loop(first) { concat(cache, new) }
///
/// becomes
///
///     buffer, length = loop(first, its length) { update_slice(buffer, new, at = length), ... }
///     cache = buffer[:length]
///
/// Skips a list that only grows at the end of its memory, to which the host appends.
ir::Function with_spare_room_in_loops(const ir::Function& f);

}  // namespace plait::driver
