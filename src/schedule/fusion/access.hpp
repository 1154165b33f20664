#pragma once

#include <vector>

#include "schedule/index_map.hpp"

namespace plait::schedule {

/// One way in which a kernel reads a value.
struct Access {
  int kernel = 0;
  /// In the kernel's own symbols.
  Index index;

  /// Some element may be read more than once.
  bool repeats = false;
  /// The pads, concats and gathers on the way. Under one, it is read only on a condition, or at a
  /// position that depends on data.
  int guards = 0;
  /// No element is left out.
  bool reads_all = true;
  /// Each element of the root comes from its own element of the value, by way of `path`.
  bool is_one_to_one = true;
  std::vector<ir::NodePtr> path;

  /// Passes over a row are numbered from the last: 0 computes the root. This is the earliest one
  /// that reads the value.
  int pass = 0;
  bool in_several_passes = false;

  /// The nodes between the value and the root.
  int depth = 0;

  /// The access to the operand of `view`.
  [[nodiscard]] Access through(const ir::NodePtr& view) const;
  [[nodiscard]] Access guarded_at(Index other) const;
  /// Whether `path` parts the neighbours on the value's last axis.
  [[nodiscard]] bool moves_last_axis() const;
  /// Whether going on would make the kernel's recursion too deep, or its indices too intricate.
  [[nodiscard]] bool is_too_long() const;
};

/// Appends `access`, or merges it into one that reads the same elements.
void add_access(std::vector<Access>& accesses, const Access& access);

}  // namespace plait::schedule
