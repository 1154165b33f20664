#pragma once

#include <cstdint>
#include <optional>

#include "schedule/schedule.hpp"

namespace plait::schedule {

/// The room for a call's workspace, when each symbol is at its upper bound.
struct Budget {
  /// Absent if there is no limit.
  std::optional<std::int64_t> bytes;
  /// Each has scratch memory.
  int threads = 1;
};

/// As `schedule`, for a function that keeps much for long, as a training step does. It launches
/// kernels a second time where that is nearly free, and further as the budget demands. If nothing
/// fits, the schedule is the smallest that it found. Results have the same bits for any budget.
Schedule schedule_within(const ir::Function& function, const Options& options,
                         const Budget& budget);

/// What a call on so many threads needs when each symbol is at its upper bound.
std::int64_t largest_workspace(const Footprint& footprint, int threads);

}  // namespace plait::schedule
