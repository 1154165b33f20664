#include "platform/control_groups.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "platform/machine.hpp"

namespace plait::platform {
namespace {

/// The number after `key`, in a file that has a key at the start of each line.
std::optional<std::int64_t> entry_of(const std::filesystem::path& path, const std::string& key) {
  std::ifstream file(path);
  std::string name;
  std::int64_t number = 0;
  while (file >> name >> number) {
    if (name == key) return number;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

/// Absent for "max", too.
std::optional<std::int64_t> number_in(const std::filesystem::path& path) {
  std::int64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

/// The caches of files and of their names count as used, but give way.
std::optional<std::int64_t> room_in_group(const std::filesystem::path& group) {
  struct Names {
    const char* limit;
    const char* usage;
    std::string statistics_prefix;
  };
  for (const auto& [limit_name, usage_name, prefix] :
       {Names{"memory.max", "memory.current", ""},
        Names{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}) {
    const std::optional<std::int64_t> limit = number_in(group / limit_name);
    if (!limit) continue;
    std::int64_t used = number_in(group / usage_name).value_or(0);
    for (const char* cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
      used -= entry_of(group / "memory.stat", prefix + cache).value_or(0);
    }
    return *limit - std::clamp<std::int64_t>(used, 0, *limit);
  }
  return std::nullopt;
}

/// Version 2 has both numbers in one file, with "max" for no quota. Version 1 has -1.
std::optional<int> quota_of_group(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), most_cores));
}

/// The folders of the process's groups for `controller`, and of their parents. Some may not exist.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root) {
  const std::string wanted = "," + std::string(controller) + ",";
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (getline(groups, number, ':') && getline(groups, controllers, ':') &&
         getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(wanted) == std::string::npos)
      continue;
    // A container may see its own group as the top, so folders on the way up can be missing.
    const std::filesystem::path top = root / "sys/fs/cgroup" / controllers;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      folders.push_back(top / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace

std::optional<int> cpu_quota_under(const std::filesystem::path& root) {
  std::optional<int> least;
  for (const std::filesystem::path& group : control_groups("cpu", root)) {
    const std::optional<int> quota = quota_of_group(group);
    if (quota && (!least || *quota < *least)) least = quota;
  }
  return least;
}

std::optional<std::int64_t> free_memory_under(const std::filesystem::path& root) {
  std::optional<std::int64_t> least = entry_of(root / "proc/meminfo", "MemAvailable:");
  if (least) *least *= 1024;
  for (const std::filesystem::path& group : control_groups("memory", root)) {
    const std::optional<std::int64_t> room = room_in_group(group);
    if (room && (!least || *room < *least)) least = room;
  }
  return least;
}

}  // namespace plait::platform
