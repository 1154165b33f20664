#include "ops/composites.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/build.hpp"
#include "ir/function.hpp"
#include "ops/attention_mask.hpp"
#include "ops/elementary.hpp"

namespace plait::ir {
namespace {

Value exp(const Value& x) { return unary(UnaryOp::exp, x); }
Value sum(const Value& x, const AxisList& axes) { return reduce(BinaryOp::add, x, axes, true); }
Value widen(const Value& x) { return cast(x, widened(x.dtype())); }

void require(bool holds, std::string_view kind, const std::vector<Value>& operands,
             const char* rule) {
  if (holds) return;
  fail("{}{} of {}: {}", message_prefix(OriginScope::current()), kind,
       join(operands, " and ", [](const Value& x) { return to_string(x.type()); }), rule);
}

/// A composite of one float operand, which `body` gets widened.
Value float_composite(const std::string& kind, const Value& x,
                      const std::function<Value(const Value&)>& body, const AxisList& axes = {}) {
  require(is_float(x.dtype()), kind, {x}, "the operand must be a float");
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    return {cast(body(widen(operands[0])), x.dtype())};
  };
  return composite(kind, {x}, trace, axes).front();
}

/// `x` less its maximum, so that no exponential overflows.
Value below_maximum(const Value& x, const AxisList& axes) {
  return x - reduce(BinaryOp::max, x, axes, true);
}

/// `log(sum(exp(shifted)))`, where the maximum is 0. The terms that are 1 are summed apart, so that
/// they do not round away the others.
Value log_of_total(const Value& shifted, const AxisList& axes) {
  const Value terms = exp(shifted);
  const Value ones = unary(UnaryOp::floor, terms);
  return log1p(sum(terms - ones, axes) + (sum(ones, axes) - like(terms, 1)));
}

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

Value detach(const Value& x) {
  return composite("detach", {x}, [](const std::vector<Value>& operands) { return operands; })
      .front();
}

Value argmax(const Value& x, int axis) {
  require(axis >= 0 && axis < x.rank(), "argmax", {x}, "there is no such axis");
  const Expr& extent = x.shape()[axis];
  require(extent != 0, "argmax", {x}, "the axis is empty");
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value& v = operands[0];
    Value wins = compare(CompareOp::equal, v, reduce(BinaryOp::max, v, {axis}, true));
    if (is_float(v.dtype())) {
      wins = binary(BinaryOp::bit_or, wins, compare(CompareOp::not_equal, v, v));
    }
    const DType dtype = position_dtype(extent);
    const Value places =
        select(wins, positions(v.shape(), axis, dtype), constant(traits(dtype).highest));
    return {cast(reduce(BinaryOp::min, places, {axis}), DType::i64)};
  };
  return composite("argmax", {x}, trace, {axis}).front();
}

Value relu(const Value& x) {
  const auto trace = [](const std::vector<Value>& operands) -> std::vector<Value> {
    return {binary(BinaryOp::max, operands[0], like(operands[0], 0))};
  };
  return composite("relu", {x}, trace).front();
}

Value sigmoid(const Value& x) {
  return float_composite("sigmoid", x,
                         [](const Value& v) { return like(v, 1) / (like(v, 1) + exp(-v)); });
}

Value softplus(const Value& x) {
  return float_composite("softplus", x, [](const Value& v) {
    return binary(BinaryOp::max, v, like(v, 0)) + log1p(exp(-unary(UnaryOp::abs, v)));
  });
}

Value gelu(const Value& x) {
  return float_composite("gelu", x, [](const Value& v) {
    const Value erf = unary(UnaryOp::erf, v * like(v, 1 / std::numbers::sqrt2));
    return v * like(v, 0.5) * (erf + like(v, 1));
  });
}

Value gelu_tanh(const Value& x) {
  return float_composite("gelu_tanh", x, [](const Value& v) {
    // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel where u is negative.
    const Value minus_twice = v * (v * v * like(v, -2 * gelu_cubic) + like(v, -2 * gelu_linear));
    return v / (exp(minus_twice) + like(v, 1));
  });
}

Value softmax(const Value& x, const AxisList& axes) {
  const auto body = [&](const Value& v) {
    const Value weights = exp(below_maximum(v, axes));
    return weights * (like(v, 1) / sum(weights, axes));
  };
  return float_composite("softmax", x, body, axes);
}

Value log_softmax(const Value& x, const AxisList& axes) {
  const auto body = [&](const Value& v) {
    const Value shifted = below_maximum(v, axes);
    return shifted - log_of_total(shifted, axes);
  };
  return float_composite("log_softmax", x, body, axes);
}

Value standardize(const Value& x, const AxisList& axes, double epsilon) {
  require(is_float(x.dtype()), "standardize", {x}, "the operand must be a float");
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value v = widen(operands[0]);
    // The mean is rounded, which shows where it is far larger than the spread. What is left of it
    // after one subtraction is small, and so has all its digits.
    const Value rough = v - mean(v, axes, true);
    const Value centered = rough - mean(rough, axes, true);
    const Value variance = mean(centered * centered, axes, true);
    const Value scale = like(v, 1) / unary(UnaryOp::sqrt, variance + like(v, epsilon));
    return {cast(centered * scale, x.dtype()), scale};
  };
  return composite("standardize", {x}, trace, axes).front();
}

Value checked_targets(const Value& logits, const Value& targets, int axis) {
  const Expr& classes = logits.shape()[axis];
  Shape shape = logits.shape();
  shape[axis] = 1;
  // A gather would count a negative target from the end, so it is sent beyond the end.
  const Value wide = cast(unsqueeze(targets, {axis}), DType::i64);
  const Value places =
      select(compare(CompareOp::less, wide, like(wide, 0)), from_extent(classes), wide);
  const Value known = positions(logits.shape(), axis, position_dtype(classes));
  return with_shape(make(Gather{axis}, {known, places}), shape);
}

Value sparse_cross_entropy(const Value& logits, const Value& targets, int axis) {
  const auto insist = [&](bool holds, const char* rule) {
    require(holds, "sparse_cross_entropy", {logits, targets}, rule);
  };
  insist(is_float(logits.dtype()), "the logits must be floats");
  insist(is_integer(targets.dtype()), "the targets must be integers");
  insist(axis >= 0 && axis < logits.rank(), "the logits have no such axis");
  const Shape shape = pick(logits.shape(), other_axes(logits.rank(), {axis}));
  insist(std::ranges::equal(shape, targets.shape(), std::not_fn(sym::prove_different)),
         "the targets must have the shape of the logits, less the axis of classes");
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value v = widen(operands[0]);
    const Value maximum = reduce(BinaryOp::max, v, {axis}, true);
    const Value chosen =
        widen(make(Gather{axis}, {operands[0], checked_targets(v, operands[1], axis)}));
    const Value loss = log_of_total(v - maximum, {axis}) + (maximum - chosen);
    return {cast(reshape(loss, shape), logits.dtype())};
  };
  return composite("sparse_cross_entropy", {logits, targets}, trace, {axis}).front();
}

Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options) {
  std::vector<Value> inputs = {query, key, value};
  for (const Value& x : inputs) {
    require(is_float(x.dtype()) && x.dtype() == query.dtype(), "attention", inputs,
            "the operands must have one float dtype");
    require(x.rank() >= 2, "attention", inputs, "each operand needs two axes or more");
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
