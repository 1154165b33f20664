// Greedy non-maximum suppression, with a task for each class. The boxes that pass the threshold are
// put in order only as far as they are needed. Each is then tested against the boxes kept so far, a
// vector of them at a time.

#include "ops/images/suppression.hpp"

#include <array>
#include <limits>

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/compaction.hpp"
#include "schedule/cpu/algorithms/select_least.hpp"
#include "schedule/emit/sort_key.hpp"

namespace plait::schedule::cpu {
namespace {

/// At first, this many candidates are selected for each box that may be kept. Each time that they
/// run out, the number grows by the same factor.
constexpr int selection_growth = 4;

/// The lower ends on two axes, the upper ends, and the area.
using Box = std::array<Register, 5>;
constexpr int area = 4;

class KeptBoxes {
 public:
  KeptBoxes(KernelWriter& writer, DType dtype, const Expr& most, const Expr& tasks)
      : builder_(writer.builder),
        lanes_(writer.library.target().lanes(dtype)),
        row_(writer.on_host(with_spare_vector(most))),
        rows_(scratch_for_task(writer, dtype, row_ * std::tuple_size_v<Box>, tasks)),
        lane_(builder_.lanes(lanes_)),
        count_(builder_, 0) {}

  [[nodiscard]] Expr count() const { return count_.value(); }

  void add(const Box& box) const {
    const Expr slot = count();
    // An area of NaN keeps the rest of the last vector from overlapping anything.
    builder_.store({rows_, row_ * area + slot + lane_},
                   builder_.literal(box[area], std::numeric_limits<double>::quiet_NaN()));
    for (int i = 0; i < std::ssize(box); ++i) builder_.store({rows_, row_ * i + slot}, box[i]);
    count_.set(slot + 1);
  }

  /// Whether the intersection over union of `box` with each of them is at most `limit`.
  [[nodiscard]] Register leave_room_for(const Box& box, Register limit) const {
    const Expr end = count();
    const Register is_clear = builder_.variable(builder_.literal(traits(DType::boolean).one));
    const Counter next(builder_, 0);
    const auto goes_on = [&] {
      return builder_.binary(BinaryOp::bit_and, is_less(builder_, next.value(), end), is_clear);
    };
    loop_while(builder_, goes_on, [&] {
      const Expr slot = next.value();
      const Register overlaps = builder_.compare(CompareOp::greater, overlap(box, slot), limit);
      builder_.assign(is_clear, builder_.unary(UnaryOp::bit_not, any_lane(builder_, overlaps)));
      next.set(slot + lanes_);
    });
    return is_clear;
  }

 private:
  /// An end that is NaN makes an area NaN, so the extremes need not pass it on.
  [[nodiscard]] Register overlap(const Box& box, const Expr& slot) const {
    const auto kept = [&](int i) {
      return builder_.load({rows_, row_ * i + slot + lane_}, lanes_);
    };
    const auto shared_side = [&](int axis) {
      const Register low = greater(builder_, box[axis], kept(axis));
      const Register high = lesser(builder_, box[axis + 2], kept(axis + 2));
      const Register side = builder_.binary(BinaryOp::sub, high, low);
      return greater(builder_, builder_.literal(side, 0), side);
    };
    const Register height = shared_side(0);
    const Register shared = builder_.binary(BinaryOp::mul, height, shared_side(1));
    const Register both = builder_.binary(BinaryOp::add, box[area], kept(area));
    return builder_.binary(BinaryOp::div, shared, builder_.binary(BinaryOp::sub, both, shared));
  }

  loop::Builder& builder_;
  int lanes_;
  Expr row_;
  loop::Buffer rows_;
  Expr lane_;
  Counter count_;
};

Box box_at(KernelWriter& writer, const Value& ends, const Expr& batch, const Expr& position) {
  loop::Builder& builder = writer.builder;
  Evaluator evaluator(writer);
  Box box;
  for (int i = 0; i < area; ++i) box[i] = evaluator.evaluate(ends, {batch, position, i});
  const Register height = builder.binary(BinaryOp::sub, box[2], box[0]);
  box[area] = builder.binary(BinaryOp::mul, height, builder.binary(BinaryOp::sub, box[3], box[1]));
  return box;
}

}  // namespace

Expr emit_suppression(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ops::SuppressionOperands op = ops::suppression_operands(anchor.node->operands());
  const Shape classes = ir::first_of(anchor.shape(), 2);
  const Expr& most = anchor.shape()[2];
  const Expr& boxes = op.scores.shape()[2];
  Expr tasks = product(classes);

  const DType key_dtype = sort_key_dtype(op.scores.dtype());
  const auto scratch = [&](DType dtype, const Expr& elements) {
    return scratch_for_task(writer, dtype, elements, tasks);
  };
  const loop::Buffer candidates = scratch(DType::i64, boxes + 1);
  const loop::Buffer keys = scratch(key_dtype, with_spare_vector(boxes));
  const loop::Buffer order = scratch(DType::i64, room_to_select(key_dtype, boxes));
  const KeptBoxes kept(writer, op.ends.dtype(), most, tasks);
  const Index line = position_in(builder, classes, writer.task());
  const auto store = [&](const Expr& slot, const Expr& box) {
    Evaluator(writer).finish_anchor(ir::joined(line, {slot}), builder.index(box));
  };

  const Counter passing(builder, 0);
  append_true_positions(writer, op.passes, line, {0, ceil_div(boxes, flag_lanes)}, candidates,
                        passing);
  const Expr count = passing.value();
  builder.repeat(count, [&](const Expr& slot) {
    const Expr box = load_position(builder, {candidates, slot});
    const Register score = Evaluator(writer).evaluate(op.scores, ir::joined(line, {box}));
    builder.store({keys, slot}, signed_sort_key(builder, score, /*descending=*/true));
  });

  const Register limit = Evaluator(writer).evaluate(op.most_overlap, {});
  const Counter rank(builder, 0);
  const Counter selected(builder, 0);
  const auto try_next = [&] {
    builder.when_less(selected.value(), rank.value() + 1, [&] {
      selected.set(min(max(selected.value(), most) * selection_growth, count));
      select_least(writer.library, builder, keys, count, selected.value(), order);
    });
    const Expr position =
        load_position(builder, {candidates, load_position(builder, {order, rank.value()})});
    const Box box = box_at(writer, op.ends, line[0], position);
    builder.when(kept.leave_room_for(box, limit), [&] {
      store(kept.count(), position);
      kept.add(box);
    });
    rank.set(rank.value() + 1);
  };
  const auto goes_on = [&] {
    return is_less(builder, 0, min(count - rank.value(), most - kept.count()));
  };
  loop_while(builder, goes_on, try_next);
  builder.repeat(kept.count(), most, [&](const Expr& slot) { store(slot, -1); });
  return tasks;
}

}  // namespace plait::schedule::cpu
