#include "ops/math/distributions.hpp"

#include "ops/checks.hpp"
#include "ops/detach.hpp"
#include "ops/formula.hpp"
#include "ops/movement/sorting.hpp"
#include "ops/random.hpp"

namespace plait::ops {

Value uniform_between(const Value& key, const Type& type, double low, double high) {
  const Value share = widen(uniform(key, type));
  // The width of the range may overflow where its ends do not.
  return cast(share * high + (1 - share) * low, type.dtype);
}

Value normal_with(const Value& key, const Type& type, double center, double deviation) {
  return cast(widen(normal(key, type)) * deviation + center, type.dtype);
}

Value bernoulli(const Value& key, const Value& chance) {
  const Value wide = widen(chance);
  return uniform(key, wide.type()) < wide;
}

Value categorical(Context& context, const Value& key, const Value& logits, const Expr& count,
                  DType dtype) {
  const Value scores = widen(logits);
  require_rank(scores, 2, 2);
  context.require(Relation::less_equal, 1, scores.shape()[1], "the number of classes");
  // A sample's class is the number of running sums that a uniform share of the total has passed.
  const Value weights = exp(scores - reduce(BinaryOp::max, scores, {1}, true));
  const Value sums = cumulate(BinaryOp::add, cast(weights, DType::f64), 1);
  const Expr& classes = scores.shape()[1];
  const Shape samples = {scores.shape()[0], count};
  const Value share = uniform(key, {DType::f64, samples}) * slice(sums, 1, classes - 1, 1);
  const auto has_passed = [&](const Value& place) {
    return compare(CompareOp::less_equal, make(Gather{1}, {sums, place}), share);
  };
  return cast(partition_point(samples, classes, has_passed, context.effects()), dtype);
}

Value categorical_along(Context& context, const Value& key, const Value& logits, int axis) {
  const Shape others = pick(logits.shape(), other_axes(logits.rank(), {axis}));
  const Value rows = reshape(move_axis(detach(logits), axis, logits.rank() - 1),
                             {product(others), logits.shape()[axis]});
  return reshape(categorical(context, key, rows, 1, DType::i64), others);
}

DropoutResult dropout(const Value& key, const Value& x, const Value& rate) {
  const Value wide = widen(x);
  const Value chance = cast(rate, wide.dtype());
  const Value is_kept = ~(uniform(key, wide.type()) < chance);
  return {cast(wide * select(is_kept, 1 / (1 - chance), like(wide, 0)), x.dtype()), is_kept};
}

}  // namespace plait::ops
