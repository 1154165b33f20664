#include "ops/images/suppression.hpp"

#include "ir/control/control.hpp"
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

BoxEnds box_ends(Context& context, const Value& boxes, const Shape& shape, bool is_centered) {
  const Shape wanted = {shape[0], shape[2], 4};
  require_shape(context, boxes, wanted, "the boxes");
  const Value by_number = move_axis(with_shape(widen(boxes), wanted), 2, 1);
  const auto number = [&](int i) { return broadcast_to(slice(by_number, 1, i, 1), shape); };
  if (is_centered) {
    const Value half_width = number(2) * 0.5;
    const Value half_height = number(3) * 0.5;
    return {number(1) - half_height, number(0) - half_width, number(1) + half_height,
            number(0) + half_width};
  }
  return {min(number(0), number(2)), min(number(1), number(3)), max(number(0), number(2)),
          max(number(1), number(3))};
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
Value kept_boxes(Context& context, const BoxEnds& boxes, const Value& candidates,
                 const SuppressionOptions& options) {
  const Shape& shape = candidates.shape();
  const Expr iterations =
      context.extent(max(min(options.most_per_class, from_extent(shape[2])), 0), "boxes per class");
  const Value most_overlap = widen(options.most_overlap.value_or(like(boxes.low_x, 0)));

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
  return while_loop(initial, iterations, keep_best, context.effects(), Extents::fixed)[2];
}

}  // namespace

Value non_max_suppression(Context& context, const Value& boxes, const Value& scores,
                          const SuppressionOptions& options) {
  require_rank(scores, 3, 3);
  const Value wide = widen(scores);
  Value passes = full(scores.shape(), traits(DType::boolean).one);
  Expr most_passing = scores.shape()[2];
  if (options.score_threshold) {
    passes = wide > widen(*options.score_threshold);
    const Value counts = reduce(BinaryOp::add, cast(passes, DType::i64), {2});
    most_passing = context.extent(max(reduce(BinaryOp::max, counts, {0, 1}), 0), "candidates");
  }
  const Value order = top_k(select(passes, wide, like(wide, -infinity)), 2, most_passing).positions;
  const BoxEnds ends = box_ends(context, boxes, scores.shape(), options.is_centered);
  const Value kept = kept_boxes(context, ends.at(order), make(Gather{2}, {passes, order}), options);
  const Value chosen = nonzero_positions(context, kept);
  const Value batch_and_class = slice(coordinates_of(chosen, kept.shape()), 0, 0, 2);
  const Value box = unsqueeze(take(as_list(order), chosen, 0), {0});
  return move_axis(concat({batch_and_class, box}, 0), 0, 1);
}

}  // namespace plait::ops
