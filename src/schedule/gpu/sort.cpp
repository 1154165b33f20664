// A team sorts each line with a bitonic network, in the form whose every comparison puts the lesser
// entry first. A partner beyond the end is then simply left out, so any length will do.
//
// An entry is two u64 in scratch: a key, and the element's position, which breaks ties.

#include <utility>

#include "schedule/emit/sort_key.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/teams.hpp"

namespace plait::schedule::gpu {
namespace {

class Network {
 public:
  Network(loop::Builder& builder, const Teams& teams, loop::Buffer entries, const Expr& length)
      : builder_(builder), teams_(teams), entries_(entries), length_(length) {}

  [[nodiscard]] loop::Address key(const Expr& slot) const {
    return {entries_, (teams_.line() * length_ + slot) * 2};
  }
  [[nodiscard]] loop::Address position(const Expr& slot) const {
    return {entries_, key(slot).offset + 1};
  }

  /// In each round, a slot's partner differs from it in the bits of a mask. To merge runs into one
  /// of `span`, the masks are `span - 1`, and then `span / 4`, `span / 8`, ..., 1.
  void sort() const {
    const Register span = builder_.variable(builder_.index(2));
    const Register mask = builder_.variable(builder_.index(1));
    const Register goes_on = builder_.variable(is_less(1, length_));
    builder_.repeat_while(goes_on, [&] {
      builder_.emit(loop::Barrier{});
      teams_.for_each(length_, [&](const Expr& slot) {
        const Expr partner = number(builder_.binary(BinaryOp::bit_xor, builder_.index(slot), mask));
        builder_.when(
            builder_.binary(BinaryOp::bit_and, is_less(slot, partner), is_less(partner, length_)),
            [&] { put_in_order(slot, partner); });
      });
      const Expr size = number(span);
      const Expr next = min(floor_div(number(mask), 2), floor_div(size, 4));
      const Register has_more = is_less(0, next);
      builder_.assign(
          mask, builder_.select(has_more, builder_.index(next), builder_.index(size * 2 - 1)));
      builder_.assign(span, builder_.select(has_more, span, builder_.index(size * 2)));
      builder_.assign(goes_on, builder_.binary(BinaryOp::bit_or, has_more, is_less(size, length_)));
    });
    builder_.emit(loop::Barrier{});
  }

 private:
  void put_in_order(const Expr& a, const Expr& b) const {
    const Register key_a = builder_.load(key(a));
    const Register key_b = builder_.load(key(b));
    const Register position_a = builder_.load(position(a));
    const Register position_b = builder_.load(position(b));
    const Register is_swapped =
        builder_.select(builder_.compare(CompareOp::equal, key_a, key_b),
                        builder_.compare(CompareOp::less, position_b, position_a),
                        builder_.compare(CompareOp::less, key_b, key_a));
    builder_.when(is_swapped, [&] {
      builder_.store(key(a), key_b);
      builder_.store(key(b), key_a);
      builder_.store(position(a), position_b);
      builder_.store(position(b), position_a);
    });
  }

  [[nodiscard]] Expr number(Register value) const { return builder_.bind(value, {.lowest = 0}); }

  [[nodiscard]] Register is_less(const Expr& a, const Expr& b) const {
    const Register left = builder_.index(a);
    return builder_.compare(CompareOp::less, left, builder_.index(b));
  }

  loop::Builder& builder_;
  const Teams& teams_;
  loop::Buffer entries_;
  const Expr& length_;
};

}  // namespace

Expr emit_sort(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ir::Sort& op = *anchor.as<ir::Sort>();
  Shape lines = anchor.operand(0).shape();
  const Expr length = std::exchange(lines[op.axis], 1);

  const loop::Buffer entries = writer.scratch(DType::u64, product(lines) * length * 2);
  const Teams teams(writer, product(lines), team_size(writer, length), Teams::Neighbours::members);
  const Network network(builder, teams, entries, length);
  Index index = position_in(builder, lines, teams.line());
  teams.for_each(length, [&](const Expr& slot) {
    index[op.axis] = slot;
    builder.store(network.key(slot), sort_key(writer, index));
    builder.store(network.position(slot), builder.bitcast(builder.index(slot), DType::u64));
  });
  network.sort();
  teams.for_each(op.count, [&](const Expr& slot) {
    index[op.axis] = slot;
    Evaluator(writer).finish_anchor(
        index, builder.bitcast(builder.load(network.position(slot)), DType::i64));
  });
  return teams.groups();
}

}  // namespace plait::schedule::gpu
