#pragma once

// Memory, by the page. Only the allocations are needed for right answers: a system may ignore the
// rest, at a cost in speed or memory.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace plait::platform {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

std::size_t page_bytes();

/// Uninitialized memory from the heap. Null if there is not enough.
std::shared_ptr<void> allocate_aligned(std::size_t bytes, std::size_t alignment);

/// Whole pages that nothing else shares, from the start of a huge one. Each takes memory only once
/// it is touched. Null if there are not enough.
std::shared_ptr<void> map_pages(std::size_t bytes);

enum class PageSize : std::uint8_t { small, huge };

/// For the pages that are touched from now on. `memory` starts on a page, here and below.
void prefer_pages(std::span<std::byte> memory, PageSize size);

/// Takes the faults of writing to all of `memory` at once.
void populate_pages(std::span<std::byte> memory);

/// Gives some pages of `map_pages` back. Their contents are lost, but they may be written again.
void discard_pages(std::span<std::byte> memory);

/// Gives the heap's free pages back.
void trim_heap();

}  // namespace plait::platform
