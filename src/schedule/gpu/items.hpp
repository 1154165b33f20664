#pragma once

// How the work items of a launch find their elements.

#include <functional>
#include <optional>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::gpu {

/// Sixteen bytes of f32, the most that a GPU loads at once.
inline constexpr int vector_lanes = 4;

using Visit = std::function<void(const Expr&)>;

/// The running group, of `groups` in all, and the running item within it.
Expr group_number(KernelWriter& writer, const Expr& groups);
Expr item_number(KernelWriter& writer);

/// Gives each number below `count` to an item, neighbours to neighbours. The result is the number
/// of groups.
Expr for_each_item(KernelWriter& writer, const Expr& count, const Visit& body);

Strip new_strip(loop::Builder& builder, int lanes);
/// Each lane's number.
Expr lane_of(const Strip& strip);

/// Numbers the points of a box, `lanes` at a time.
struct Walk {
  explicit Walk(Shape box);

  Shape extents;
  /// The axes, outermost first.
  ir::AxisList order;
  /// They divide the innermost extent.
  int lanes = 1;

  /// -1 for a box of no axes.
  [[nodiscard]] int innermost() const { return order.empty() ? -1 : order.back(); }
  void make_innermost(int axis);
  /// Takes `vector_lanes` at a time, if they divide the innermost extent.
  void try_vectors();
  [[nodiscard]] Expr count() const;
  /// `number` must be below `count`.
  [[nodiscard]] Index at(loop::Builder& builder, const Expr& number, const Expr& lane = 0) const;
};

/// Reduces `count` elements of the type of `identity`, in order. A long sum goes in blocks.
Register fold(KernelWriter& writer, BinaryOp op, Register identity, const Expr& count,
              const std::function<Register(const Expr&)>& element);

/// Whether `index` is within `shape`; absent if it always is.
std::optional<Register> is_inside(loop::Builder& builder, const Index& index, const Shape& shape);

/// What `element` gives if `condition` holds or is absent, and `outside` if not.
Register where(loop::Builder& builder, std::optional<Register> condition, Register outside,
               const std::function<Register()>& element);

}  // namespace plait::schedule::gpu
