#include "ops/images/suppression.hpp"

#include "ir/control/control.hpp"
#include "ops/algorithms.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/movement/selection.hpp"
#include "ops/movement/sorting.hpp"

namespace plait::ops {
namespace {

// Values are [batch, class, box].

/// The lower and the upper ends of boxes on each of their two axes.
struct BoxEnds {
  Value low_y;
  Value low_x;
  Value high_y;
  Value high_x;

  /// The boxes at `positions` of each class.
  [[nodiscard]] BoxEnds at(const Value& positions) const {
    const auto from = [&](const Value& x) { return make(Gather{2}, {x, positions}); };
    return {from(low_y), from(low_x), from(high_y), from(high_x)};
  }
  [[nodiscard]] Value area() const { return (high_y - low_y) * (high_x - low_x); }
};

/// [batch, box, 4], as `SuppressionOperands::ends`.
Value box_ends(const Value& boxes, bool is_centered) {
  const Value first = slice(boxes, 2, 0, 2);
  const Value second = slice(boxes, 2, 2, 2);
  if (is_centered) return concat({first - second * 0.5, first + second * 0.5}, 2);
  return concat({min(first, second), max(first, second)}, 2);
}

BoxEnds for_each_class(const Value& ends, const Shape& shape) {
  const auto end = [&](int i) {
    return broadcast_to(slice(move_axis(ends, 2, 1), 1, i, 1), shape);
  };
  return {end(0), end(1), end(2), end(3)};
}

Value intersection_over_union(const BoxEnds& a, const BoxEnds& b) {
  const Value height = max(min(a.high_y, b.high_y) - max(a.low_y, b.low_y), 0);
  const Value width = max(min(a.high_x, b.high_x) - max(a.low_x, b.low_x), 0);
  return height * width / (a.area() + b.area() - height * width);
}

Value any_element(const Value& flags) {
  return reduce(BinaryOp::max, flags, axis_range(0, flags.rank()));
}

/// Which of the `candidates`, whose boxes come best first, are kept. In each iteration, every class
/// keeps its best candidate and drops those that overlap it.
Value kept_boxes(const BoxEnds& boxes, const Value& candidates, const Value& most_overlap,
                 const Expr& most) {
  const Shape& shape = candidates.shape();
  const auto keep_best = [&](const Values& carried, Effects& /*effects*/) -> Values {
    const Value& remaining = carried[1];
    const Value position = iota(shape[2]);
    const Value best =
        reduce(BinaryOp::min, select(remaining, position, from_extent(shape[2] - 1)), {2}, true);
    const Value is_best = equal(position, best);
    const Value overlaps = intersection_over_union(boxes, boxes.at(best)) > most_overlap;
    const Value rest = remaining & ~(is_best | overlaps);
    return {any_element(rest), rest, carried[2] | (remaining & is_best)};
  };
  const Values initial = {any_element(candidates), candidates, zeros(candidates.type())};
  Effects none;
  return while_loop(initial, most, keep_best, none, Extents::fixed)[2];
}

Value suppress_in_step(const Values& operands) {
  const auto [ends, scores, passes, most_overlap, ranks, slots] = suppression_operands(operands);
  const Shape& shape = scores.shape();
  const Expr& most = slots.shape()[0];
  // A score that passes a threshold is above minus infinity, and without one all pass.
  const Value order =
      top_k(select(passes, scores, like(scores, -infinity)), 2, ranks.shape()[0]).positions;
  const Value kept = kept_boxes(for_each_class(ends, shape).at(order),
                                make(Gather{2}, {passes, order}), most_overlap, most);
  // The rest all go to a slot before the first, which is dropped.
  const Value counts = cumulate(BinaryOp::add, cast(kept, DType::i64), 2);
  const Value none = broadcast_to(from_extent(-1), {shape[0], shape[1], most + 1});
  const Value places = select(kept, counts, like(counts, 0));
  return slice(make(Scatter{2, std::nullopt}, {none, places, order}), 2, 1, most);
}

}  // namespace

Value non_max_suppression(Context& context, const Value& boxes, const Value& scores,
                          const SuppressionOptions& options) {
  require_rank(scores, 3, 3);
  const Shape& shape = scores.shape();
  const Shape wanted = {shape[0], shape[2], 4};
  require_shape(context, boxes, wanted, "the boxes");
  const Value ends = box_ends(with_shape(widen(boxes), wanted), options.is_centered);

  const Value wide = widen(scores);
  Value passes = full(shape, traits(DType::boolean).one);
  Value most_passing = from_extent(shape[2]);
  if (options.score_threshold) {
    passes = wide > widen(*options.score_threshold);
    const Value counts = reduce(BinaryOp::add, cast(passes, position_dtype(shape[2])), {2});
    most_passing = cast(max(reduce(BinaryOp::max, counts, {0, 1}), 0), DType::i64);
  }
  const Expr ranks =
      options.score_threshold ? context.extent(most_passing, "candidates") : shape[2];
  const Expr slots =
      context.extent(max(min(options.most_per_class, most_passing), 0), "boxes per class");
  const Value most_overlap = widen(options.most_overlap.value_or(like(ends, 0)));
  const Value kept =
      suppression_composite({ends, wide, passes, most_overlap, iota(ranks), iota(slots)});

  const Value chosen = nonzero_positions(context, kept > -1);
  const Value batch_and_class = slice(coordinates_of(chosen, kept.shape()), 0, 0, 2);
  const Value box = unsqueeze(take(as_list(kept), chosen, 0), {0});
  return move_axis(concat({batch_and_class, box}, 0), 0, 1);
}

SuppressionOperands suppression_operands(const Values& operands) {
  return {operands[0], operands[1], operands[2], operands[3], operands[4], operands[5]};
}

Value suppression_composite(const Values& operands) {
  const SuppressionOperands op = suppression_operands(operands);
  require_rank(op.scores, 3, 3);
  const Shape& shape = op.scores.shape();
  const DType dtype = op.ends.dtype();
  const bool fits = op.ends.shape() == Shape{shape[0], shape[2], 4} && is_float(dtype) &&
                    widened(dtype) == dtype && op.passes.shape() == shape &&
                    op.most_overlap.rank() == 0 && op.ranks.rank() == 1 && op.slots.rank() == 1;
  require_rule(fits, "non_max_suppression", operands,
               "the boxes must be floats that fit the scores");
  return algorithm_composite(Algorithm::suppression, operands, suppress_in_step);
}

}  // namespace plait::ops
