#include "ops/composites.hpp"

#include <cmath>

#include "ir/build.hpp"
#include "ir/function.hpp"
#include "ops/attention_mask.hpp"
#include "ops/checks.hpp"

namespace plait::ir {
namespace {

Value widen(const Value& x) { return cast(x, widened(x.dtype())); }

Shape scores_shape(const Value& query, const Value& key) {
  const Shape batch = broadcast_shape({query.shape().begin(), query.shape().end() - 2},
                                      {key.shape().begin(), key.shape().end() - 2});
  return joined(batch, {query.shape().end()[-2], key.shape().end()[-2]});
}

Value attention_scores(const Value& query, const Value& key, const Shape& shape,
                       std::optional<double> scale) {
  const Shape batch(shape.begin(), shape.end() - 2);
  const auto batched = [&](const Value& x) {
    return broadcast_to(x, joined(batch, {x.shape().end()[-2], x.shape().back()}));
  };
  const int count = static_cast<int>(batch.size());
  const AxisList axes = axis_range(0, count);
  const Value scores =
      make(Contract{axes, axes, {count + 1}, {count + 1}}, {batched(query), batched(key)});
  const Expr& width = key.shape().back();
  if (!scale && width.constant()) scale = 1 / std::sqrt(static_cast<double>(width.offset()));
  if (scale) return scores * like(scores, *scale);
  return scores / unary(UnaryOp::sqrt, cast(from_extent(width), scores.dtype()));
}

}  // namespace

Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options) {
  std::vector<Value> inputs = {query, key, value};
  for (const Value& x : inputs) {
    ops::require_rule(is_float(x.dtype()) && x.dtype() == query.dtype(), "attention", inputs,
                      "the operands must have one float dtype");
    ops::require_rule(x.rank() >= 2, "attention", inputs, "each operand needs two axes or more");
  }
  if (options.mask) inputs.push_back(*options.mask);
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Shape shape = scores_shape(operands[0], operands[1]);
    AttentionMask mask(shape);
    if (options.mask) mask.add(operands[3]);
    if (options.causal) mask.make_causal(shape.back() - shape.end()[-2]);
    const Value scores = attention_scores(widen(operands[0]), mask.cleaned(widen(operands[1])),
                                          shape, options.scale);
    return {cast(mask.mix(mask.weights(scores), widen(operands[2])), query.dtype())};
  };
  return composite("attention", inputs, trace).front();
}

}  // namespace plait::ir
