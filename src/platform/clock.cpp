#include "platform/clock.hpp"

#include <ctime>

namespace plait::platform {

std::chrono::nanoseconds coarse_time() {
  timespec time = {};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace plait::platform
