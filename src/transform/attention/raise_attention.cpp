#include "transform/attention/raise_attention.hpp"

#include <algorithm>
#include <limits>

#include "ir/build.hpp"
#include "rewrite/rules.hpp"
#include "transform/attention/score_formula.hpp"

namespace plait::transform {
namespace {

using namespace rewrite;
using ir::axis_range;
using ir::AxisList;
using ir::first_of;
using ir::joined;
using ir::Shape;
using ir::Value;

/// The most ops between the products and the softmax. It bounds the search.
constexpr int max_score_steps = 24;

bool computes_in_f32(const Value& x) { return widened(x.dtype()) == DType::f32; }

Shape batch_of(const Value& x) { return first_of(x.shape(), x.rank() - 2); }

/// A contraction of one axis that ends in one axis of each operand.
bool multiplies_matrices(const Value& x) {
  const auto* op = x.as<ir::Contract>();
  return op != nullptr && computes_in_f32(x) && !op->compute && op->left_sum.size() == 1 &&
         !op->left_rest(x.operand(0).rank()).empty() &&
         op->right_rest(x.operand(1).rank()).size() == 1;
}

bool weighs_values(const Value& x) {
  if (!multiplies_matrices(x)) return false;
  const ir::Contract& op = *x.as<ir::Contract>();
  return op.left_batch == axis_range(0, static_cast<int>(op.left_batch.size())) &&
         op.left_sum.front() == x.operand(0).rank() - 1;
}

/// The right operand of `product`, with an axis for each of the result's but the last two.
Value right_for_each_matrix(const Value& product, const AxisList& last_axes) {
  const AxisList& batch = product.as<ir::Contract>()->right_batch;
  const Value ordered = permute(product.operand(1), joined(batch, last_axes));
  return broadcast_to(
      unsqueeze(ordered, axis_range(static_cast<int>(batch.size()), product.rank() - 2)),
      joined(batch_of(product), matrix_of(ordered)));
}

/// The values from a product up to `x`, none of which has another use. Empty if there are none.
std::vector<Value> path_from_products(const Value& x, const Facts& facts, int steps) {
  if (multiplies_matrices(x)) return {x};
  if (steps == 0 || !(is_elementwise(x.node->op()) || keeps_matrices(x))) return {};
  for (const Value& operand : x.node->operands()) {
    if (facts.use_count(operand) != 1) continue;
    const std::vector<Value> path = path_from_products(operand, facts, steps - 1);
    if (!path.empty()) return joined(path, {x});
  }
  return {};
}

/// The queries, the keys and the values, with the batch axes of the scores, which end `path`.
ir::AttentionOperands matrices_of_attention(const std::vector<Value>& path, const Value& root) {
  const Value& products = path.front();
  const ir::Contract& first = *products.as<ir::Contract>();
  const Value& left = products.operand(0);
  Value queries =
      permute(left, joined(joined(first.left_batch, first.left_rest(left.rank())), first.left_sum));
  Value keys = right_for_each_matrix(
      products, joined(first.right_rest(products.operand(1).rank()), first.right_sum));
  for (const Value& step : path) {
    if (!keeps_matrices(step)) continue;
    const auto viewed = [&](const Value& x, const ir::Expr& rows) {
      if (step.as<ir::Reshape>() != nullptr)
        return reshape(x, joined(batch_of(step), matrix_of(x)));
      return broadcast_to(x, joined(batch_of(step), {rows, x.shape().back()}));
    };
    queries = viewed(queries, step.shape().end()[-2]);
    keys = viewed(keys, step.shape().back());
  }
  // The op's result has the queries' dtype, and must be rounded no more than the root is.
  if (queries.dtype() != root.dtype()) queries = cast(queries, DType::f32);

  const ir::Contract& second = *root.as<ir::Contract>();
  const Value values = right_for_each_matrix(
      root, joined(second.right_sum, second.right_rest(root.operand(1).rank())));
  return {unsqueeze(queries, {queries.rank() - 2}), keys,
          reshape(values, joined(batch_of(keys), matrix_of(values))), ir::scalar(DType::f32, 1)};
}

/// What is done about a query that sees no key, whose softmax is NaN.
struct SoftmaxGuard {
  /// `select(weights != weights, 0, weights)`.
  bool zeroes_nan = false;
  /// The flag in `select(is_blind, 0, softmax(select(is_blind, 0, scores)))`.
  std::optional<Value> is_blind = std::nullopt;
};

/// `dropout` has a factor for each weight.
Replacement as_one_attention(const Match& match, const Value& scores, const SoftmaxGuard& guard,
                             const std::optional<Value>& dropout) {
  const Value& root = match.root();
  if (scores.rank() < 2 || !computes_in_f32(scores)) return std::nullopt;
  const std::vector<Value> path = path_from_products(scores, match.facts(), max_score_steps);
  if (path.empty()) return std::nullopt;

  ScoreFormula formula(DType::f32, path.front(),
                       [&](const Value& x) { return std::ranges::count(path, x) > 0; });
  const ScoreFormula::Views with_group = {unsqueeze(scores, {scores.rank() - 2}).node};
  Value score = formula.element_of(scores, with_group);
  if (guard.is_blind) {
    const Value is_blind = formula.element_of(*guard.is_blind, with_group);
    if (score.as<ir::Select>() == nullptr || score.operand(0) != is_blind) return std::nullopt;
    score = select(is_blind, like(score, -std::numeric_limits<double>::infinity()),
                   Value(score.operand(2)));
  }

  ir::Score results = {cast(score, DType::f32), ir::scalar(DType::boolean, 1)};
  if (dropout) {
    results.dropout =
        cast(formula.element_of(reshape(*dropout, scores.shape()), with_group), DType::f32);
  }

  ir::AttentionOperands operands = matrices_of_attention(path, root);
  operands.score_operands = formula.operands();
  const ir::Attention op = {.score_mod = formula.score_mod(results),
                            .follows_ieee = !guard.is_blind,
                            .zeroes_nan_weights = guard.zeroes_nan};
  return reshape(cast(Value{make_attention(op, operands), 0}, root.dtype()), root.shape());
}

// The spellings of the weights.

/// One value for each row of `x`, with the axis kept.
Pattern row_reduction(BinaryOp kind, const Pattern& x) {
  const auto reduces_rows = [kind](const Value& y) {
    const ir::Reduce& op = *y.as<ir::Reduce>();
    return op.kind == kind && op.axes == AxisList{y.operand(0).rank() - 1};
  };
  return single_use(op<ir::Reshape>(single_use(op<ir::Reduce>(x).where(reduces_rows))));
}

Pattern along_rows(const Pattern& x) {
  const auto repeats_along_rows = [](const Value& y) {
    return y.rank() >= 2 && y.operand(0).shape() == joined(first_of(y.shape(), y.rank() - 1), {1});
  };
  return single_use(op<ir::Expand>(x).where(repeats_along_rows));
}

Pattern softmax_of(const Pattern& scores) {
  using enum BinaryOp;
  const auto is_softmax_of_rows = [](const Value& y) {
    const ir::Composite* op = as_composite(y, "softmax");
    return op != nullptr && !op->jvp && !op->vjp && op->axes == AxisList{y.rank() - 1};
  };
  const Pattern shifted = single_use(binary(sub, scores, along_rows(row_reduction(max, scores))));
  const Pattern terms = single_use(unary(UnaryOp::exp, shifted));
  const Pattern total = row_reduction(add, terms);
  return either(single_use(op<ir::Composite>(scores).where(is_softmax_of_rows)),
                either(single_use(binary(mul, terms, along_rows(binary(div, uniform(1), total)))),
                       single_use(binary(div, terms, along_rows(total)))));
}

/// `x`, perhaps rounded to 16 bits, and perhaps with other batch axes.
Pattern recast(const Pattern& x) {
  const Pattern rounded = either(single_use(op<ir::Cast>(x).where(computes_in_f32)), x);
  return either(single_use(op<ir::Reshape>(rounded).where(keeps_matrices)), rounded);
}

bool is_same_along_rows(const Value& x) {
  if (x.rank() == 0) return false;
  return x.shape().back() == 1 || (keeps_matrices(x) && is_same_along_rows(x.operand(0)));
}

bool is_one_number(const Value& x) {
  return x.type().elements() == 1 || (is_view(x.node->op()) && is_one_number(x.operand(0)));
}

/// The weights of an attention, with or without a guard. A pattern holds copies of its parts, so
/// this one is large, and is built once.
struct WeightPatterns {
  Pattern scores = single_use(any());
  Pattern softmax = softmax_of(scores);
  Pattern plain = recast(softmax);
  Pattern is_nan = op<ir::Compare>(plain, plain).where([](const Value& x) {
    return x.as<ir::Compare>()->kind == CompareOp::not_equal;
  });
  Pattern without_nan = single_use(op<ir::Select>(single_use(is_nan), uniform(0), plain));
  Pattern is_blind = any().where(is_same_along_rows);
  Pattern unless_blind = single_use(op<ir::Select>(is_blind, uniform(0), softmax));
  Pattern weights = either(recast(either(without_nan, unless_blind)), plain);

  static const WeightPatterns& get() {
    static const WeightPatterns patterns;
    return patterns;
  }

  [[nodiscard]] SoftmaxGuard guard_in(const Match& match) const {
    SoftmaxGuard guard = {.zeroes_nan = match.contains(without_nan)};
    if (match.contains(unless_blind)) guard.is_blind = match[is_blind];
    return guard;
  }
};

Rule attention_rule() {
  const WeightPatterns& all = WeightPatterns::get();
  return {"attention", op<ir::Contract>(all.weights, any()).where(weighs_values),
          [&all](const Match& match) {
            return as_one_attention(match, match[all.scores], all.guard_in(match), std::nullopt);
          }};
}

/// Dropout multiplies by `select(is_kept, factor, 0)`, or gives `select(is_kept, x * factor, 0)`.
Rule dropout_rule() {
  const Pattern is_kept = any();
  const Pattern factor = any().where(is_one_number);
  const Pattern widening = single_use(op<ir::Cast>(any()).where(computes_in_f32));
  const Pattern x = either(widening, any());
  const Pattern masked =
      single_use(binary(BinaryOp::mul, x, op<ir::Select>(is_kept, factor, uniform(0))));
  const Pattern scaled = single_use(binary(BinaryOp::mul, x, factor));
  const Pattern dropped =
      recast(either(masked, single_use(op<ir::Select>(is_kept, scaled, uniform(0)))));
  const auto replace = [=](const Match& match) {
    // The weights are matched apart, which keeps both patterns small.
    const WeightPatterns& all = WeightPatterns::get();
    static const Pattern reader =
        either(op<ir::Cast>(all.weights), binary(BinaryOp::mul, all.weights, any()));
    const Pattern& first = match.contains(widening) ? widening
                           : match.contains(masked) ? masked
                                                    : scaled;
    Replacement attention;
    reader.match(match[first], match.facts(), [&](const Match& inner) {
      if (inner[all.weights] != (match.contains(widening) ? match[widening].operand(0) : match[x]))
        return false;
      attention = as_one_attention(match, inner[all.scores], all.guard_in(inner),
                                   select(match[is_kept], match[factor], like(match[factor], 0)));
      return attention.has_value();
    });
    return attention;
  };
  return {"attention_with_dropout", op<ir::Contract>(dropped, any()).where(weighs_values), replace};
}

}  // namespace

ir::Function raise_attention(const ir::Function& f, Control& control) {
  static const std::vector<Rule> rules = {attention_rule(), dropout_rule()};
  return apply_once(f, rules, control);
}

}  // namespace plait::transform
