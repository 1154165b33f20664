#pragma once

// Keeping mapped files out of the process's resident memory, once they have been read.

#include <plait/array.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace plait {

/// Makes a read-only mapping of a file known to the functions below. Its owner unmaps it.
std::shared_ptr<const void> own_mapping(void* start, std::size_t size);

/// All the bytes of the mapped file that `address` lies in; none, if it lies in other memory.
std::span<const std::byte> mapped_file_at(const void* address);

/// If `bytes` lie in a mapped file, gives back their pages and those near them. They stay readable:
/// the next read brings them in again.
void release_pages(std::span<const std::byte> bytes);

inline std::span<const std::byte> memory_of(const Array& array) {
  return {static_cast<const std::byte*>(array.data()), array.bytes()};
}

}  // namespace plait
