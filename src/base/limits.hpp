#pragma once

// Limits that every part of Plait shares. docs/reference/limits.md has these and each format's.

#include <cstdint>

namespace plait {

/// As in NumPy.
inline constexpr int most_axes = 64;

/// No machine has this many bytes, and sums of such sizes still fit an i64.
inline constexpr std::int64_t most_array_bytes = std::int64_t{1} << 50;

}  // namespace plait
