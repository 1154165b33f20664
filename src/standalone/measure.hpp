#pragma once

#include "ir/function.hpp"
#include "schedule/schedule.hpp"

namespace plait::standalone {

/// The `measure` of `backend::LibraryParts`, for `schedule`, which is that of `f` and has no
/// obstacle. It fails for extents that `f` does not take, and adds to the schedule's failures.
loop::Program write_measure(const ir::Function& f, schedule::Schedule& schedule);

}  // namespace plait::standalone
