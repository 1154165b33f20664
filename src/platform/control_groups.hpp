#pragma once

// How machine.cpp reads Linux's control groups, in either version. `root` is where /proc and /sys
// are.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace plait::platform {

/// The least of the quotas of the process's groups and their parents, in cores, rounded up.
std::optional<int> cpu_quota_under(const std::filesystem::path& root);

/// The least of the machine's available bytes, and of the room in those groups.
std::optional<std::int64_t> free_memory_under(const std::filesystem::path& root);

}  // namespace plait::platform
