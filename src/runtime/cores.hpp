#pragma once

namespace plait::runtime {

/// The cores that this thread may run on, or fewer if the process is granted less time than that.
int available_cores();

/// The cores of this thread, or of the main one if it has more. Work that is divided for further
/// threads only comes in smaller pieces, which are slower. `PLAIT_EXACT_THREADS` lifts the limit.
int most_useful_threads();

}  // namespace plait::runtime
