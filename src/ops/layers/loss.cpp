#include "ops/layers/loss.hpp"

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "ir/composite.hpp"
#include "ir/types/bad_index.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/math/reduction.hpp"

namespace plait::ops {
namespace {

/// `targets` as the indices of a gather along `axis`. That would count a negative target from the
/// end.
Value target_places(const Value& logits, const Value& targets, int axis) {
  const Value wide = cast(unsqueeze(targets, {axis}), DType::i64);
  return select(ir::is_outside(wide, logits.shape()[axis] - 1),
                ir::bad_index(ir::Culprit::target, wide), wide);
}

}  // namespace

Value sparse_cross_entropy(const Value& logits, const Value& targets, int axis) {
  const auto insist = [&](bool holds, const char* rule) {
    require_rule(holds, "sparse_cross_entropy", {logits, targets}, rule);
  };
  insist(is_float(logits.dtype()), "the logits must be floats");
  insist(is_integer(targets.dtype()), "the targets must be integers");
  insist(axis >= 0 && axis < logits.rank(), "the logits have no such axis");
  const Shape shape = pick(logits.shape(), other_axes(logits.rank(), {axis}));
  insist(std::ranges::equal(shape, targets.shape(), std::not_fn(sym::prove_different)),
         "the targets must have the shape of the logits, less the axis of classes");
  const auto trace = [&](const Values& operands) -> Values {
    const Value v = widen(operands[0]);
    const Value maximum = reduce(BinaryOp::max, v, {axis}, true);
    const Value chosen =
        widen(make(Gather{axis}, {operands[0], checked_targets(v, operands[1], axis)}));
    const Value loss = shifted_log_sum_exp(v - maximum, {axis}) + (maximum - chosen);
    return {cast(reshape(loss, shape), logits.dtype())};
  };
  return composite("sparse_cross_entropy", {logits, targets}, trace, {axis}).front();
}

Value checked_targets(const Value& logits, const Value& targets, int axis) {
  const Expr& classes = logits.shape()[axis];
  Shape shape = logits.shape();
  shape[axis] = 1;
  const Value known = positions(logits.shape(), axis, position_dtype(classes));
  return with_shape(make(Gather{axis}, {known, target_places(logits, targets, axis)}), shape);
}

Value negative_log_likelihood(const Value& log_probabilities, const Value& targets, int axis,
                              const LikelihoodOptions& options) {
  if (!is_integer(targets.dtype())) {
    fail("the targets must be integers, not {}", to_string(targets.type()));
  }
  const Value scores = widen(log_probabilities);
  require_rank(targets, scores.rank() - 1, scores.rank() - 1);
  const Value stated = cast(targets, DType::i64);
  const Value is_ignored = options.ignored ? equal(stated, from_extent(*options.ignored))
                                           : full(stated.shape(), traits(DType::boolean).zero);
  const Value classes = target_places(scores, select(is_ignored, like(stated, 0), stated), axis);
  const auto of_targets = [&](const Value& x) {
    const Value chosen = make(Gather{axis}, {x, classes});
    return select(is_ignored, like(x, 0), reshape(chosen, stated.shape()));
  };

  Value weights = cast(~is_ignored, scores.dtype());
  if (options.class_weights) {
    require_rank(*options.class_weights, 1, 1);
    const Value by_class = along(widen(*options.class_weights), axis, scores.rank());
    weights = of_targets(broadcast_to(by_class, scores.shape()));
  }
  Value losses = select(is_ignored, like(scores, 0), -of_targets(scores) * weights);

  const AxisList all = axis_range(0, losses.rank());
  if (options.reduction != LossReduction::none) losses = reduce(BinaryOp::add, losses, all);
  if (options.reduction == LossReduction::mean)
    losses = losses / reduce(BinaryOp::add, weights, all);
  return cast(losses, log_probabilities.dtype());
}

}  // namespace plait::ops
