#pragma once

#include <filesystem>
#include <optional>

namespace plait::runtime {

/// The cores that this thread may run on, or fewer if its control groups grant less time than that.
int available_cores();

/// The cores of this thread, or of the main one if it has more. Work that is divided for further
/// threads only comes in smaller pieces, which are slower. `PLAIT_EXACT_THREADS` lifts the limit.
int most_useful_threads();

/// The least of the quotas of the process's control groups and their parents, in cores, rounded up.
/// `root` is where /proc and /sys are.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace plait::runtime
