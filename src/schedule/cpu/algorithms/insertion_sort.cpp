#include "schedule/cpu/algorithms/insertion_sort.hpp"

namespace plait::schedule::cpu {
namespace {

/// Up to this many of a line's least are kept in registers.
constexpr std::int64_t most_in_registers = 6;

}  // namespace

InsertionSort::InsertionSort(KernelWriter& writer, DType keys, const Expr& count, int lanes)
    : builder_(writer.builder),
      count_(count),
      lanes_(lanes),
      lane_(builder_.lanes(lanes)),
      // One more slot takes what falls off the end.
      slots_((min(count, most_inserted) + 1) * lanes),
      keys_(writer.scratch(keys, slots_)),
      positions_(writer.scratch(DType::i32, slots_)) {}

/// Keys come from the last position to the first, so each goes before its equals.
void InsertionSort::sort(const Expr& length,
                         const std::function<Register(const Expr&)>& key_at) const {
  const bool fits = count_.constant() && count_.offset() <= most_in_registers;
  std::vector<Entry> held;
  for (int slot = 0; fits && slot < count_.offset(); ++slot) {
    held.push_back(variables({builder_.literal(traits(keys_.dtype).highest, lanes_),
                              builder_.literal(traits(DType::i32).zero, lanes_)}));
  }
  builder_.repeat(length, [&](const Expr& step) {
    const Expr position = known_below(builder_, length - 1 - step, length);
    const Register key = key_at(position);
    const Register narrow = builder_.cast(builder_.index(position), DType::i32);
    const Entry moving = variables({key, builder_.splat(narrow, lanes_)});
    for (const Entry& entry : held) assign(entry, exchange(key, moving, entry));
    if (fits) return;
    const Expr filled = builder_.let(min(step, count_));
    builder_.repeat(filled,
                    [&](const Expr& slot) { store(slot, exchange(key, moving, load(slot))); });
    store(filled, moving);
  });
  for (int slot = 0; slot < std::ssize(held); ++slot) store(slot, held[slot]);
}

Register InsertionSort::position(const Expr& rank) const {
  return builder_.cast(load(rank).position, DType::i64);
}

InsertionSort::Entry InsertionSort::variables(const Entry& first) const {
  return {builder_.variable(first.key), builder_.variable(first.position)};
}

void InsertionSort::assign(const Entry& to, const Entry& from) const {
  builder_.assign(to.key, from.key);
  builder_.assign(to.position, from.position);
}

InsertionSort::Entry InsertionSort::load(const Expr& slot) const {
  const Expr place = slot * lanes_ + lane_;
  return {builder_.load({keys_, place}, lanes_), builder_.load({positions_, place}, lanes_)};
}

void InsertionSort::store(const Expr& slot, const Entry& entry) const {
  builder_.store({keys_, slot * lanes_ + lane_}, entry.key);
  builder_.store({positions_, slot * lanes_ + lane_}, entry.position);
}

/// What a slot holds next. From the new `key`'s place on, each slot takes what is `moving`, and
/// its own entry moves on.
InsertionSort::Entry InsertionSort::exchange(Register key, const Entry& moving,
                                             const Entry& own) const {
  const Register yields = builder_.compare(CompareOp::less_equal, key, own.key);
  const Entry next = {builder_.binary(BinaryOp::min, moving.key, own.key),
                      builder_.select(yields, moving.position, own.position)};
  assign(moving, {builder_.binary(BinaryOp::max, moving.key, own.key),
                  builder_.select(yields, own.position, moving.position)});
  return next;
}

}  // namespace plait::schedule::cpu
