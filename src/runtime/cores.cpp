#include "runtime/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <thread>

#include "runtime/control_groups.hpp"

namespace plait::runtime {
namespace {

namespace fs = std::filesystem;

/// Version 2 has both numbers in one file, with "max" for no quota. Version 1 has -1.
std::optional<int> quota_of_group(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), CPU_SETSIZE));
}

/// Of the calling thread, for 0.
int cores_for(pid_t thread) {
  static const std::optional<int> quota = cpu_quota();
  cpu_set_t allowed;
  const int cores = sched_getaffinity(thread, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(cores, quota.value_or(cores));
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> least;
  for (const fs::path& group : control_groups("cpu", root)) {
    const std::optional<int> quota = quota_of_group(group);
    if (quota && (!least || *quota < *least)) least = quota;
  }
  return least;
}

int available_cores() { return cores_for(0); }

int most_useful_threads() {
  if (std::getenv("PLAIT_EXACT_THREADS") != nullptr) return std::numeric_limits<int>::max();
  return std::max(cores_for(0), cores_for(getpid()));
}

}  // namespace plait::runtime
