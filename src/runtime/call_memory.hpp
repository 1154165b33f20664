#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/spare_results.hpp"

namespace plait::runtime {

struct MemoryBlock {
  std::shared_ptr<void> memory;
  std::size_t bytes = 0;
  /// The most that the current call has asked for.
  std::size_t used = 0;
};

struct Workspace {
  /// One for each slot that compiled code reserves.
  std::vector<MemoryBlock> blocks;
  /// How many of the latest calls in a row have left most of it unused.
  int wasteful_calls = 0;
};

/// Idle memory of up to this size is not worth giving back.
inline constexpr std::size_t always_kept_bytes = std::size_t{8} << 20;

/// The memory of an argument, which a result takes if its size is within these bounds.
struct Offer {
  /// On a GPU, its address there.
  void* memory = nullptr;
  std::size_t least_bytes = 0;
  std::size_t most_bytes = 0;
};

/// What the caller has said of a call's memory. A span without an address is left to the runtime.
struct MemoryTerms {
  std::span<const std::span<std::byte>> outputs = {};
  std::span<std::byte> workspace = {};
  std::optional<std::size_t> limit = std::nullopt;
  /// None, or one for each output.
  std::span<const Offer> offers = {};
};

/// Throws `Error` if `bytes` are more than a limit of `terms`.
void require_within_limit(const MemoryTerms& terms, std::size_t bytes);
/// The room that `terms` give for an output, or null. Throws `Error` if it is too small.
void* given_room(const MemoryTerms& terms, int output, std::size_t bytes);
/// The argument's memory that an output of this size takes, or null.
void* offered_memory(const MemoryTerms& terms, int output, std::size_t bytes);

/// The memory of one call. Throws `Error` where the terms, or the system, leave too little.
class CallMemory {
 public:
  /// With a workspace in `terms`, `workspace` starts empty, and its blocks lie in that.
  CallMemory(const MemoryTerms& terms, Workspace& workspace, SpareResults& spares)
      : terms_(terms), slots_(workspace.blocks), spares_(spares), unused_(terms.workspace) {}

  /// As the services of these names.
  std::shared_ptr<void> allocate(std::size_t bytes, int output);
  void* reserve(std::size_t bytes, std::size_t slot, std::size_t kept);
  /// Memory that outlasts the call, but is no output.
  std::shared_ptr<void> allocate_apart(std::size_t bytes);

  /// Gives the bytes that the slots have used, and readies them for another call.
  std::int64_t finish();

 private:
  void count(std::size_t bytes);
  [[nodiscard]] std::size_t spare_bytes() const;
  std::shared_ptr<void> new_block(std::size_t bytes);

  const MemoryTerms& terms_;
  std::vector<MemoryBlock>& slots_;
  SpareResults& spares_;
  /// Of the caller's workspace.
  std::span<std::byte> unused_;
  /// What counts against the limit.
  std::size_t taken_ = 0;
};

}  // namespace plait::runtime
