#pragma once

// The remarks about caches that are copied whatever their caller does. The plan makes those about
// updates that cannot be in place.

#include "driver/kv_cache/spare_room.hpp"

namespace plait::driver {

/// Remarks on each of `feedbacks` whose result copies its parameter, and can get no spare room.
void remark_on_copies(const ir::Function& f, const std::vector<Feedback>& feedbacks);

/// `given` as a session would compile it that keeps each result which looks like a cache. Remarks
/// on those that would still be copied.
SpareRoom with_all_caches_kept(const ir::Function& given);

}  // namespace plait::driver
