// A key of 32 bits and its position are packed into one entry of 64, so ties need no rule of their
// own. Few entries go through a bitonic network, in vectors, and many through a radix sort. Keys of
// 64 bits are sorted by their low half and then by their high one.

#include "schedule/cpu/algorithms/argsort.hpp"

namespace plait::schedule::cpu {
namespace {

constexpr int digit_bits = 8;
constexpr int digit_values = 1 << digit_bits;
constexpr int key_digits = 4;

Register with_number(loop::Builder& builder, BinaryOp op, Register x, std::int64_t number) {
  return builder.binary(op, x, builder.literal(Scalar::from_integer(x.dtype, number)));
}

/// Batcher's bitonic sort, in the form in which every exchange moves the lesser entry down. So any
/// number of vectors will do: an exchange with one beyond the end is left out.
///
/// Entries are compared as f64, whose order they share, since AVX2 has no minimum of i64.
class BitonicNetwork {
 public:
  BitonicNetwork(loop::Builder& builder, loop::Buffer entries, int lanes)
      : builder_(builder), entries_(entries), lanes_(lanes), lane_(builder.lanes(lanes)) {}

  void sort(loop::Buffer keys, const Expr& count) const {
    const Expr vectors = builder_.let(ceil_div(count, lanes_));
    builder_.repeat(vectors, [&](const Expr& vector) {
      Register x = packed(keys, vector * lanes_ + lane_, count);
      for (int size = 1; size < lanes_; size *= 2) {
        x = merged_lanes(exchanged_lanes(x, size, 2 * size - 1), size / 2);
      }
      store(vector, x);
    });
    builder_.when_less(lanes_, count, [&] { merge_vectors(vectors); });
    for_each_padded_vector(builder_, count, lanes_, [&](const Expr& slot) {
      const Register entry = builder_.load({entries_, slot}, lanes_);
      builder_.store({entries_, slot},
                     with_number(builder_, BinaryOp::bit_and, entry, (1 << position_bits) - 1));
    });
  }

 private:
  static constexpr int position_bits = 16;
  /// Makes every entry a positive, normal f64.
  static constexpr std::int64_t entry_bias = std::int64_t{1} << 60;

  [[nodiscard]] Register packed(loop::Buffer keys, const Expr& slot, const Expr& count) const {
    const Register key = builder_.cast(builder_.load({keys, slot}, lanes_), DType::i64);
    const Register high = with_number(builder_, BinaryOp::shift_left, key, position_bits);
    const Register entry =
        builder_.binary(BinaryOp::add, high, builder_.index(slot + entry_bias, lanes_));
    const Register position = builder_.index(slot, lanes_);
    const Register exists = builder_.compare(CompareOp::less, position, builder_.index(count));
    return builder_.bitcast(builder_.select(exists, entry, builder_.index(2 * entry_bias)),
                            DType::f64);
  }

  [[nodiscard]] Register load(const Expr& vector) const {
    return builder_.bitcast(builder_.load({entries_, vector * lanes_ + lane_}, lanes_), DType::f64);
  }

  void store(const Expr& vector, Register x) const {
    builder_.store({entries_, vector * lanes_ + lane_}, builder_.bitcast(x, DType::i64));
  }

  /// Each lane meets lane `lane ^ flips`. Of the two, that with the bit `gap` takes the greater.
  [[nodiscard]] Register exchanged_lanes(Register x, int gap, int flips) const {
    const Register other =
        pick_lanes(builder_, x, x, lanes_, [&](int lane) { return lane ^ flips; });
    const Register low = lesser(builder_, x, other);
    return pick_lanes(builder_, low, greater(builder_, x, other), lanes_,
                      [&](int lane) { return (lane & gap) != 0 ? lanes_ + lane : lane; });
  }

  [[nodiscard]] Register merged_lanes(Register x, int widest_gap) const {
    for (int gap = widest_gap; gap > 0; gap /= 2) x = exchanged_lanes(x, gap, gap);
    return x;
  }

  /// Each vector with the bit `gap` meets the one `gap` before it, or else its mirror image.
  void exchange_vectors(const Expr& vectors, const Expr& gap, bool mirrors) const {
    const auto bitwise = [&](BinaryOp op, const Expr& a, const Expr& b) {
      const Register left = builder_.index(a);
      return builder_.bind(builder_.binary(op, left, builder_.index(b)), {.lowest = 0});
    };
    const Counter next(builder_, gap);
    const auto exchange = [&] {
      const Expr upper = next.value();
      const Expr lower = bitwise(BinaryOp::bit_xor, upper, mirrors ? 2 * gap - 1 : gap);
      const Register a = load(lower);
      const Register b = mirrors ? reversed_lanes(builder_, load(upper)) : load(upper);
      const Register high = greater(builder_, a, b);
      store(lower, lesser(builder_, a, b));
      store(upper, mirrors ? reversed_lanes(builder_, high) : high);
      next.set(bitwise(BinaryOp::bit_or, upper + 1, gap));
    };
    loop_while(builder_, [&] { return is_less(builder_, next.value(), vectors); }, exchange);
  }

  void merge_vectors(const Expr& vectors) const {
    const Counter sorted(builder_, 1);
    const auto merge_pairs = [&] {
      exchange_vectors(vectors, sorted.value(), /*mirrors=*/true);
      const Counter gap(builder_, floor_div(sorted.value(), 2));
      const auto halve = [&] {
        exchange_vectors(vectors, gap.value(), /*mirrors=*/false);
        gap.set(floor_div(gap.value(), 2));
      };
      loop_while(builder_, [&] { return is_less(builder_, 0, gap.value()); }, halve);
      builder_.repeat(vectors, [&](const Expr& vector) {
        store(vector, merged_lanes(load(vector), lanes_ / 2));
      });
      sorted.set(sorted.value() * 2);
    };
    loop_while(builder_, [&] { return is_less(builder_, sorted.value(), vectors); }, merge_pairs);
  }

  loop::Builder& builder_;
  loop::Buffer entries_;
  int lanes_;
  Expr lane_;
};

/// From the lowest digit up. The first pass drops its digit, which leaves 40 bits for a position.
void radix_sort(loop::Builder& builder, loop::Buffer keys, const Expr& count, loop::Buffer work) {
  constexpr int position_bits = 64 - (key_digits - 1) * digit_bits;
  const Expr half = builder.let(with_spare_vector(count));
  const loop::Buffer starts = builder.alias(DType::i64, {work, 2 * half});
  const auto key_at = [&](const Expr& position) {
    const Register key = builder.cast(builder.load({keys, position}), DType::i64);
    return with_number(builder, BinaryOp::add, key, std::int64_t{1} << 31);
  };
  // Counts one more for the digit of `x` at bit `shift`, and gives the count before.
  const auto take_slot = [&](const Expr& pass, Register x, const Expr& shift) {
    const Register shifted = builder.binary(BinaryOp::shift_right, x, builder.index(shift));
    const Register digit = with_number(builder, BinaryOp::bit_and, shifted, digit_values - 1);
    const loop::Address start = {starts, pass * digit_values + builder.bind(digit)};
    Expr slot = load_position(builder, start);
    builder.store(start, builder.index(slot + 1));
    return slot;
  };

  for_each_padded_vector(builder, key_digits * digit_values, key_lanes, [&](const Expr& slot) {
    builder.store({starts, slot}, builder.index(0));
  });
  builder.repeat(count, [&](const Expr& position) {
    const Register key = key_at(position);
    for (int pass = 0; pass < key_digits; ++pass) take_slot(pass, key, pass * digit_bits);
  });
  // Turns a pass's counts into starts, and tells whether any two keys differ in its digit.
  const auto prepare = [&](const Expr& pass) {
    const Counter total(builder, 0);
    const Counter most(builder, 0);
    builder.repeat(digit_values, [&](const Expr& digit) {
      const loop::Address start = {starts, pass * digit_values + digit};
      const Expr size = load_position(builder, start);
      builder.store(start, builder.index(total.value()));
      total.set(total.value() + size);
      most.set(max(most.value(), size));
    });
    return is_less(builder, most.value(), count);
  };

  prepare(0);
  builder.repeat(count, [&](const Expr& position) {
    const Register key = key_at(position);
    const Register rest = with_number(builder, BinaryOp::shift_right, key, digit_bits);
    const Register high = with_number(builder, BinaryOp::shift_left, rest, position_bits);
    const Register entry = builder.binary(BinaryOp::bit_or, high, builder.index(position));
    builder.store({work, take_slot(0, key, 0)}, entry);
  });
  const Counter source(builder, 0);
  builder.repeat(1, key_digits, [&](const Expr& pass) {
    builder.when(prepare(pass), [&] {
      const Expr from = source.value();
      builder.repeat(count, [&](const Expr& slot) {
        const Register entry = builder.load({work, from + slot});
        const Expr shift = position_bits + (pass - 1) * digit_bits;
        builder.store({work, half - from + take_slot(pass, entry, shift)}, entry);
      });
      source.set(half - from);
    });
  });
  const Expr sorted = source.value();
  for_each_padded_vector(builder, count, key_lanes, [&](const Expr& slot) {
    const Register entry = builder.load({work, sorted + slot}, key_lanes);
    const std::int64_t mask = (std::int64_t{1} << position_bits) - 1;
    builder.store({work, slot}, with_number(builder, BinaryOp::bit_and, entry, mask));
  });
}

void sort_narrow_keys(Procedure& procedure) {
  loop::Builder& builder = procedure.builder;
  const loop::Buffer keys = procedure.buffers[0];
  const loop::Buffer work = procedure.buffers[1];
  const Expr& count = procedure.integers[0];
  const int lanes = procedure.library.target().lanes(DType::f32);
  // The network's cost for each key grows with the square of the logarithm of their number.
  const int most_for_network = 8 * lanes * lanes;
  builder.when_less(
      most_for_network, count, [&] { radix_sort(builder, keys, count, work); },
      [&] { BitonicNetwork(builder, work, lanes).sort(keys, count); });
}

/// Keys are taken relative to the least, so integers of a modest range need only the first round.
void sort_wide_keys(Procedure& procedure) {
  loop::Builder& builder = procedure.builder;
  const loop::Buffer keys = procedure.buffers[0];
  const loop::Buffer work = procedure.buffers[1];
  const Expr& count = procedure.integers[0];
  const Expr narrow_room = builder.let(room_to_sort(DType::i32, count));
  const loop::Buffer first_order = builder.alias(DType::i64, {work, narrow_room});
  const loop::Buffer halves = builder.alias(DType::i32, {first_order, with_spare_vector(count)});

  const Register least = builder.variable(builder.literal(traits(DType::i64).highest));
  const Register greatest = builder.variable(builder.literal(traits(DType::i64).lowest));
  builder.repeat(count, [&](const Expr& position) {
    const Register key = builder.load({keys, position});
    builder.assign(least, builder.binary(BinaryOp::min, least, key));
    builder.assign(greatest, builder.binary(BinaryOp::max, greatest, key));
  });
  const auto half_of = [&](Register key, int shift) {
    const Register excess = builder.binary(BinaryOp::sub, key, least);
    const Register bits = with_number(builder, BinaryOp::shift_right, excess, shift);
    return builder.cast(with_number(builder, BinaryOp::bit_xor, bits, std::int64_t{1} << 31),
                        DType::i32);
  };

  for_each_padded_vector(builder, count, key_lanes, [&](const Expr& position) {
    builder.store({halves, position}, half_of(builder.load({keys, position}, key_lanes), 0));
  });
  argsort(procedure.library, builder, halves, count, work);
  const Register highest = half_of(greatest, 32);
  builder.when(builder.compare(CompareOp::not_equal, highest, half_of(least, 32)), [&] {
    builder.repeat(count, [&](const Expr& slot) {
      const Expr position = load_position(builder, {work, slot});
      builder.store({first_order, slot}, builder.index(position));
      builder.store({halves, slot}, half_of(builder.load({keys, position}), 32));
    });
    argsort(procedure.library, builder, halves, count, work);
    builder.repeat(count, [&](const Expr& slot) {
      builder.store({work, slot},
                    builder.load({first_order, load_position(builder, {work, slot})}));
    });
  });
}

}  // namespace

Expr with_spare_vector(const Expr& count) { return (floor_div(count, key_lanes) + 2) * key_lanes; }

Expr room_to_sort(DType keys, const Expr& count) {
  return (keys == DType::i32 ? 2 : 4) * with_spare_vector(count) + key_digits * digit_values;
}

void argsort(Library& library, loop::Builder& builder, loop::Buffer keys, const Expr& count,
             loop::Buffer work) {
  const bool is_narrow = keys.dtype == DType::i32;
  call_procedure(library, builder, is_narrow ? "argsort" : "argsort_wide", {{keys, 0}, {work, 0}},
                 {count}, is_narrow ? sort_narrow_keys : sort_wide_keys);
}

}  // namespace plait::schedule::cpu
