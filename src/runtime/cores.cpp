#include "runtime/cores.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "platform/machine.hpp"

namespace plait::runtime {

int available_cores() { return platform::usable_cores(platform::Thread::calling); }

int most_useful_threads() {
  if (std::getenv("PLAIT_EXACT_THREADS") != nullptr) return std::numeric_limits<int>::max();
  return std::max(available_cores(), platform::usable_cores(platform::Thread::main));
}

}  // namespace plait::runtime
