#pragma once

// The temporaries of a block, and where they lie.

#include <optional>
#include <vector>

#include "schedule/host/host.hpp"
#include "schedule/plan/memory_plan.hpp"

namespace plait::schedule {

struct Temporary {
  /// In positions among the block's steps.
  Lifetime lifetime;
  /// Absent for a kernel's scratch.
  std::optional<Value> value;
};

/// In the order of the steps that first write them.
std::vector<Temporary> temporaries_of(const Block& block);

struct WorkspaceLayout {
  struct Place {
    int slot = 0;
    /// The bytes before it in that.
    std::int64_t offset = 0;
  };

  std::vector<Expr> slot_bytes;
  /// For each temporary.
  std::vector<Place> places;
};

/// If it `is_fixed`, all the values whose sizes have bounds share one slot of constant size.
WorkspaceLayout lay_out(const std::vector<Temporary>& temporaries, bool is_fixed);

}  // namespace plait::schedule
