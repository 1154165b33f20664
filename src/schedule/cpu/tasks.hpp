#pragma once

// How a kernel's work is cut into the tasks that threads take.

#include <vector>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// Elements for each task. Fewer would balance threads better, and spend more on handing tasks out.
inline constexpr std::int64_t task_elements = 1 << 14;

/// `count` items in `parts` parts that differ by one at most.
struct Split {
  Expr count;
  Expr parts;

  [[nodiscard]] Expr start(const Expr& part) const { return floor_div(part * count, parts); }
  [[nodiscard]] Range range(loop::Builder& builder, const Expr& part) const;
};

/// A space cut into boxes, one for each task.
struct Boxes {
  Expr tasks;
  /// The running task's box.
  std::vector<Range> ranges;
};

/// Cuts `extents` into boxes of a few microseconds' work, keeping the later axes whole if it can.
/// `work` counts the elements that one point stands for.
Boxes share_out(KernelWriter& writer, const Shape& extents, const Expr& work);

}  // namespace plait::schedule::cpu
