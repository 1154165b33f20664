#include "platform/machine.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "platform/control_groups.hpp"
#include "platform/pages.hpp"
#include "platform/threads.h"

namespace plait::platform {

static_assert(most_cores == CPU_SETSIZE);

int usable_cores(Thread thread) {
  static const std::optional<int> quota = cpu_quota_under("/");
  int cores = plait_allowed_cores_(thread == Thread::main, 0);
  if (cores == 0) cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(cores, quota.value_or(cores));
}

std::int64_t physical_memory() {
  return ::sysconf(_SC_PHYS_PAGES) * static_cast<std::int64_t>(page_bytes());
}

std::optional<std::int64_t> free_memory() { return free_memory_under("/"); }

std::optional<std::int64_t> cache_bytes(DataCache cache) {
  const std::int64_t bytes =
      ::sysconf(cache == DataCache::level1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

std::uint64_t arm_capabilities() { return ::getauxval(AT_HWCAP); }

}  // namespace plait::platform
