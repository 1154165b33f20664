#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace plait::runtime {

/// The folders of the process's control groups for `controller`, and of their parents, in either
/// version. Some may not exist. `root` is where /proc and /sys are.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root);

/// The bytes that the process can still take without swapping, within the limits of its control
/// groups. Absent if the system does not say. `root` is where /proc and /sys are.
std::optional<std::int64_t> free_memory(const std::filesystem::path& root = "/");

}  // namespace plait::runtime
