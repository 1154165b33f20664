#pragma once

// What a call has overwritten in its caller's memory, so that a failure can put it back.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace plait::runtime {

/// The form of the memory of a `loop::Journal`: where each run was, and then what it held.
struct JournalLayout {
  std::int64_t runs = 0;
  std::int64_t run_bytes = 0;

  [[nodiscard]] std::size_t bytes() const { return runs * (sizeof(std::int64_t) + run_bytes); }
  /// How far into the table the runs of `journal` reach.
  [[nodiscard]] std::size_t reach(const void* journal) const;
  void restore(void* table, const void* journal) const;
};

class UndoLog {
 public:
  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }
  /// Takes the steps, the latest first.
  void undo();

 private:
  std::vector<std::function<void()>> steps_;
};

}  // namespace plait::runtime
