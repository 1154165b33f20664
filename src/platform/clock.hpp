#pragma once

#include <chrono>

namespace plait::platform {

/// A time that never goes back. It is quicker to read than `steady_clock`, but may lag by some
/// milliseconds.
std::chrono::nanoseconds coarse_time();

}  // namespace plait::platform
