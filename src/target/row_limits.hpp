#pragma once

#include <cstdint>

namespace plait {

/// The passes over a row share a kernel only if it is likely to stay in cache between them. One
/// that does not lie along the last axis takes a cache line for each element.
inline constexpr std::int64_t max_contiguous_row = 1 << 18;
inline constexpr std::int64_t max_strided_row = 1 << 12;

}  // namespace plait
