// Top-k by a threshold. The keys are dealt into 2k groups, and the k-th least of the groups' minima
// is a threshold that at least k keys meet. On keys in random order only about 1.4k do, and sorted
// keys are no worse. A vector filter finds those, and only they are sorted.

#include "schedule/cpu/algorithms/select_least.hpp"

namespace plait::schedule::cpu {
namespace {

/// Where more than one key in this many is wanted, it is quicker to sort them all.
constexpr int least_rarity = 6;

class Selection {
 public:
  explicit Selection(Procedure& procedure)
      : library_(procedure.library),
        builder_(procedure.builder),
        keys_(procedure.buffers[0]),
        work_(procedure.buffers[1]),
        count_(procedure.integers[0]),
        wanted_(procedure.integers[1]),
        lane_(builder_.lanes(key_lanes)),
        vectors_(builder_.let(ceil_div(count_, key_lanes))),
        positions_(builder_.alias(DType::i64, {work_, room_to_sort(keys_.dtype, count_)})),
        candidates_(builder_.alias(keys_.dtype, {positions_, with_spare_vector(count_)})) {}

  void run() const {
    // Being last, the padding comes after every key, even an equal one.
    builder_.store({keys_, count_ + lane_}, highest());
    sort_candidates(filter(threshold()));
    builder_.repeat(wanted_, [&](const Expr& slot) {
      builder_.store({work_, slot},
                     builder_.load({positions_, load_position(builder_, {work_, slot})}));
    });
  }

 private:
  [[nodiscard]] Register highest() const {
    return builder_.literal(traits(keys_.dtype).highest, key_lanes);
  }

  [[nodiscard]] Register load(const Expr& vector) const {
    return builder_.load({keys_, vector * key_lanes + lane_}, key_lanes);
  }

  /// Both of its calls have the same bounds, and so share their code.
  void sort_candidates(const Expr& size) const {
    const Expr bounded = builder_.bind(builder_.index(size), {1, count_.bounds().highest});
    argsort(library_, builder_, candidates_, bounded, work_);
  }

  [[nodiscard]] Register threshold() const {
    const Expr width = builder_.let(ceil_div(2 * wanted_, key_lanes));
    const Expr height = builder_.let(floor_div(vectors_, width));
    builder_.repeat(width, [&](const Expr& column) {
      const Register least = builder_.variable(highest());
      builder_.repeat(height, [&](const Expr& row) {
        builder_.assign(least, builder_.binary(BinaryOp::min, least, load(row * width + column)));
      });
      builder_.store({candidates_, column * key_lanes + lane_}, least);
    });
    sort_candidates(width * key_lanes);
    return builder_.load({candidates_, load_position(builder_, {work_, wanted_ - 1})});
  }

  /// Gives the number of candidates. Once there are enough, ties with the threshold come too late,
  /// so a line of equal keys is as quick as any.
  [[nodiscard]] Expr filter(Register threshold) const {
    const Register one = builder_.literal(threshold, 1);
    const Register second_lowest =
        builder_.binary(BinaryOp::add, builder_.literal(traits(keys_.dtype).lowest), one);
    const Register strict = builder_.binary(
        BinaryOp::sub, builder_.binary(BinaryOp::max, threshold, second_lowest), one);
    const Register limit = builder_.variable(threshold);
    const Register limits = builder_.variable(builder_.splat(threshold, key_lanes));
    const Counter found(builder_, 0);
    builder_.repeat(vectors_, [&](const Expr& vector) {
      const Register passes = builder_.compare(CompareOp::less_equal, load(vector), limits);
      builder_.when(any_lane(builder_, passes), [&] {
        for (int lane = 0; lane < key_lanes; ++lane) {
          const Expr position = vector * key_lanes + lane;
          builder_.store({positions_, found.value()}, builder_.index(position));
          found.count(
              builder_.compare(CompareOp::less_equal, builder_.load({keys_, position}), limit));
        }
        const Register wants_more = is_less(builder_, found.value(), wanted_);
        builder_.assign(limit, builder_.select(wants_more, threshold, strict));
        builder_.assign(limits, limit);
      });
    });
    Expr size = builder_.let(min(found.value(), count_));
    builder_.repeat(size, [&](const Expr& slot) {
      builder_.store({candidates_, slot},
                     builder_.load({keys_, load_position(builder_, {positions_, slot})}));
    });
    return size;
  }

  Library& library_;
  loop::Builder& builder_;
  loop::Buffer keys_;
  loop::Buffer work_;
  Expr count_;
  Expr wanted_;
  Expr lane_;
  Expr vectors_;
  loop::Buffer positions_;
  loop::Buffer candidates_;
};

/// For a k of 1, each lane keeps its least key and the first vector that has it.
void find_least(Procedure& procedure) {
  loop::Builder& builder = procedure.builder;
  const loop::Buffer keys = procedure.buffers[0];
  const Expr& count = procedure.integers[0];
  const Expr lane = builder.lanes(key_lanes);
  const auto number = [&](const Expr& x) { return builder.cast(builder.index(x), keys.dtype); };
  const Register highest = builder.literal(traits(keys.dtype).highest, key_lanes);
  const Register least = builder.variable(highest);
  const Register vectors = builder.variable(builder.splat(number(0), key_lanes));
  builder.store({keys, count + lane}, highest);
  builder.repeat(ceil_div(count, key_lanes), [&](const Expr& vector) {
    const Register key = builder.load({keys, vector * key_lanes + lane}, key_lanes);
    const Register wins = builder.compare(CompareOp::less, key, least);
    builder.assign(vectors, builder.select(wins, number(vector), vectors));
    builder.assign(least, builder.binary(BinaryOp::min, least, key));
  });
  const Register positions = builder.multiply_add(
      vectors, number(key_lanes), builder.cast(builder.index(lane, key_lanes), keys.dtype));
  const Register is_least =
      builder.compare(CompareOp::equal, least, builder.reduce_lanes(BinaryOp::min, least));
  const Register first =
      builder.reduce_lanes(BinaryOp::min, builder.select(is_least, positions, highest));
  builder.store({procedure.buffers[1], 0}, builder.cast(first, DType::i64));
}

}  // namespace

Expr room_to_select(DType keys, const Expr& count) {
  return room_to_sort(keys, count) + 2 * with_spare_vector(count);
}

void select_least(Library& library, loop::Builder& builder, loop::Buffer keys, const Expr& count,
                  const Expr& wanted, loop::Buffer work) {
  const auto by_threshold = [&] {
    call_procedure(library, builder, "select_least", {{keys, 0}, {work, 0}},
                   {count, as_any_size(builder, wanted)},
                   [](Procedure& procedure) { Selection(procedure).run(); });
  };
  const auto by_sorting = [&] {
    builder.when_less(least_rarity * max(wanted, key_lanes), count, by_threshold,
                      [&] { argsort(library, builder, keys, count, work); });
  };
  if (wanted != 1) return by_sorting();
  // The scan for one least key holds positions in the keys' dtype, so they must fit 32 bits.
  builder.when_less(
      count, std::int64_t{1} << 30,
      [&] {
        call_procedure(library, builder, "find_least", {{keys, 0}, {work, 0}}, {count}, find_least);
      },
      by_sorting);
}

}  // namespace plait::schedule::cpu
