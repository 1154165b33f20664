#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace plait::runtime {

/// Keeps the memory of each large result of a program once its last owner has let go, for that
/// result of a later call. The system would take it back, and fault and clear it again. A
/// call whose result is much smaller frees it.
class SpareResults : public std::enable_shared_from_this<SpareResults> {
 public:
  /// As `allocate_bytes`. The memory may outlive this.
  std::shared_ptr<void> allocate(int output, std::size_t bytes);

 private:
  struct Spare {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;
  };

  Spare exchange(int output, Spare spare);

  /// Of those that have memory, so that a program with only small results takes no lock.
  std::atomic<int> count_ = 0;
  std::mutex mutex_;
  std::unordered_map<int, Spare> spares_;
};

}  // namespace plait::runtime
