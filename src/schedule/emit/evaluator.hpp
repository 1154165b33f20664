#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule {

using loop::Register;

/// The elements that one iteration of a loop works on at once.
struct Strip {
  int lanes = 1;
  /// The symbols that have a value for each lane.
  std::vector<Symbol> varying;
  /// The lanes that exist. Absent if all do.
  std::optional<Register> mask;
};

/// Emits the code for elements of a kernel's values: a load for one that is stored, and for any
/// other its op on its operands' elements. A result is a scalar if it is the same in every lane.
///
/// It remembers what it has emitted, so it must not outlive the block in which it is used. A copy
/// serves an inner block.
class Evaluator {
 public:
  explicit Evaluator(KernelWriter& writer) : writer_(&writer) {}

  /// A copy for a loop's body. A strip of one lane keeps the lanes of the code around it.
  [[nodiscard]] Evaluator within(const Strip& strip) const;
  /// The same, in place.
  void enter(const Strip& strip);
  [[nodiscard]] const Strip& strip() const { return strip_; }

  /// From here on, `element` is `value` at whichever index the kernel reads it.
  void define(const Value& value, Register element) { defined_[value] = element; }

  /// The same, for an anchor or a reduction that a generator has just computed at `index`.
  void produce(const Value& value, const Index& index, Register element);

  /// From here on, the stored `value` is loaded from `place`, or stored there, whatever its index.
  void redirect(const Value& value, loop::Address place) {
    redirected_.insert_or_assign(value, std::move(place));
  }
  /// From here on, `position` is in [`begin`, `end`) in every lane that exists.
  void confine(const Expr& position, const Expr& begin, const Expr& end) {
    confined_ = {position - begin, end - 1 - position};
  }

  Register evaluate(const Value& value, const Index& index);

  /// The element at `index` of a gather's or a scatter's indices, as a position on the axis that
  /// they address. The kernel fails if it is out of range.
  Expr addressed_position(const ir::Node& node, int axis, const Index& index);

  /// `guard`, if given, is a scalar that says whether the address may be read.
  Register load(const loop::Address& address, std::optional<Register> guard = std::nullopt);
  void store(const loop::Address& address, Register element);

  /// Stores the kernel's outputs that have been computed since the last time. They wait for this,
  /// so that one which overwrites an input does so after every read of it.
  void store_outputs();
  /// For a root that is rounded in blocks: `store_root` leaves the float at `place` instead.
  void stage_root_at(loop::Address place) { stage_ = std::move(place); }
  /// Computes the root's element at `index`, and stores the outputs.
  void store_root(const Index& index);
  /// The same, for the element that comes from the anchor's `element` at `index`.
  void finish_anchor(Index index, Register element);

 private:
  Register compute(const Value& value, const Index& index);
  loop::Address address_of(const Value& value, const Index& index);

  /// Each gives a piece's element where there is one, and `outside` elsewhere.
  Register choose_among(std::span<const Piece> pieces, Register outside);
  Register choose_piece(const Piece& piece, Register outside);
  [[nodiscard]] bool is_surely_below(const Expr& position, const Expr& limit) const;
  /// Whether `position` is below `limit`; absent if it always is.
  std::optional<Register> is_below(const Expr& position, const Expr& limit);
  std::optional<Register> both(std::optional<Register> a, std::optional<Register> b);
  [[nodiscard]] int lanes_of(const Expr& expr) const;

  KernelWriter* writer_;
  Strip strip_;
  /// Whether any lane of a pad's or a concat's piece exists; absent outside such a piece.
  std::optional<Register> any_lane_;
  /// Expressions that are not negative here.
  std::vector<Expr> confined_;
  std::optional<loop::Address> stage_;
  std::unordered_map<Value, loop::Address> redirected_;
  std::vector<std::pair<loop::Address, Register>> unstored_;
  std::unordered_map<Value, Register> defined_;
  std::unordered_map<Value, std::vector<std::pair<Index, Register>>> emitted_;
};

}  // namespace plait::schedule
