#pragma once

#include <vector>

#include "ir/types/type.hpp"

namespace plait::schedule {

sym::Expr exact_bytes(const ir::Type& type);
/// The bytes of a buffer of `type`, rounded up so that the next one is aligned too.
sym::Expr aligned_bytes(const ir::Type& type);

/// A buffer that launch `first` writes and launch `last` is the last to read.
struct Lifetime {
  sym::Expr bytes;
  int first = 0;
  int last = 0;
};

/// Buffers that are never live together share a slot of the workspace, which is as large as the
/// largest of them turns out to be.
struct MemoryPlan {
  std::vector<sym::Expr> slot_bytes;
  /// For each lifetime.
  std::vector<int> slots;
};

/// `lifetimes` are in order of `first`.
MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes);

}  // namespace plait::schedule
