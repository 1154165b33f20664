#pragma once

#include <map>

#include "schedule/gpu/items.hpp"

namespace plait::schedule::gpu {

/// The size of a team for lines of `length`, which is a power of two.
int team_size(const KernelWriter& writer, const Expr& length);

/// Gives each line a team of items within one group. Every item must reach the same barriers, so a
/// team beyond the last line follows that line, but has no elements and stores nothing.
class Teams {
 public:
  /// Which items are neighbours; they should read neighbouring memory.
  enum class Neighbours : std::uint8_t { members, lines };

  Teams(KernelWriter& writer, const Expr& lines, int size, Neighbours neighbours);

  [[nodiscard]] const Expr& groups() const { return groups_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Expr& line() const { return line_; }
  [[nodiscard]] const Expr& member() const { return member_; }

  /// Runs `body` in the teams that have a line of their own; or in one member of each.
  void if_needed(const std::function<void()>& body) const;
  void as_leader(const std::function<void()>& body) const;
  /// Deals the positions below `length` out among the members.
  void for_each(const Expr& length, const Visit& body) const;

  // These have barriers.

  /// Reduces the elements at all those positions, through a tree. Each member gets the scalar.
  Register reduce(BinaryOp op, Register identity, const Expr& length,
                  const std::function<Register(const Expr&)>& element);
  /// Reduces the scalars of the members before this one. A kernel may do so once.
  Register reduce_earlier(BinaryOp op, Register value);

 private:
  [[nodiscard]] Expr share_of(const Expr& length) const;
  /// Where a member of this team leaves a value, in memory for one of each item.
  [[nodiscard]] Expr slot_of(const Expr& member) const;
  /// The two levels of the tree take turns in these, so that each needs one barrier.
  loop::Buffer level(DType dtype, int which);
  Register fold_slots(BinaryOp op, loop::Buffer slots, const Expr& count, const Expr& first,
                      int step);

  KernelWriter& writer_;
  loop::Builder& builder_;
  Expr lines_;
  int size_;
  Neighbours neighbours_;
  Expr groups_;
  Expr team_;
  Expr member_;
  /// May be beyond the last line, unlike `line_`.
  Expr wanted_line_;
  Expr line_;
  std::map<std::pair<DType, int>, loop::Buffer> levels_;
};

}  // namespace plait::schedule::gpu
