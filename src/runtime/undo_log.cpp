#include "runtime/undo_log.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace plait::runtime {

std::size_t JournalLayout::reach(const void* journal) const {
  return std::ranges::max(std::span(static_cast<const std::int64_t*>(journal), runs)) + run_bytes;
}

void JournalLayout::restore(void* table, const void* journal) const {
  const auto* offsets = static_cast<const std::int64_t*>(journal);
  const auto* contents = reinterpret_cast<const std::byte*>(offsets + runs);
  for (std::int64_t run = 0; run < runs; ++run) {
    std::memcpy(static_cast<std::byte*>(table) + offsets[run], contents + run * run_bytes,
                run_bytes);
  }
}

void UndoLog::undo() {
  for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
}

}  // namespace plait::runtime
