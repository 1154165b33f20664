#pragma once

#include <cstddef>
#include <memory>

namespace plait {

/// The alignment of every buffer that Plait allocates: a cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

/// `bytes`, rounded up so that a buffer after them is aligned too.
constexpr std::size_t aligned_size(std::size_t bytes) { return bytes + -bytes % buffer_alignment; }

/// Uninitialized, aligned memory; never null. Throws `Error` if there is not enough.
std::shared_ptr<void> allocate_bytes(std::size_t bytes);

}  // namespace plait
