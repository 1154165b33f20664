#pragma once

// What the machine has, and how much of it this process may use.

#include <cstdint>
#include <optional>

namespace plait::platform {

/// A limit for arrays that have an element for each core.
inline constexpr int most_cores = 1024;

enum class Thread : std::uint8_t { calling, main };

/// The cores that `thread` may run on, or fewer if the process is granted less time than that.
int usable_cores(Thread thread);

/// In bytes.
std::int64_t physical_memory();

/// The bytes that the process can still take without swapping, within its limits. Absent if the
/// system does not say.
std::optional<std::int64_t> free_memory();

enum class DataCache : std::uint8_t { level1, level2 };

/// Many virtual machines and Arm systems do not tell.
std::optional<std::int64_t> cache_bytes(DataCache cache);

/// An Arm CPU's features, in the bits of Linux's `AT_HWCAP`.
std::uint64_t arm_capabilities();

}  // namespace plait::platform
