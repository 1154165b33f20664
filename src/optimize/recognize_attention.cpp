#include "optimize/recognize_attention.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/build.hpp"
#include "ops/attention.hpp"
#include "ops/attention_mask.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::axis_range;
using ir::AxisList;
using ir::joined;
using ir::Shape;
using ir::Value;

/// The most ops between the products and the softmax.
constexpr int max_score_steps = 12;
/// A mask that takes more ops for each score is cheaper to store than to repeat for each head.
constexpr std::size_t max_mask_steps = 24;

bool computes_in_f32(const Value& x) { return widened(x.dtype()) == DType::f32; }

Shape last_two(const Value& x) {
  return {x.shape().end() - std::min(x.rank(), 2), x.shape().end()};
}

/// Whether `x` is a view that keeps the matrices of its last two axes whole.
bool keeps_matrices(const Value& x) {
  if (x.rank() < 2) return false;
  return x.as<ir::Expand>() != nullptr ||
         (x.as<ir::Reshape>() != nullptr && last_two(x) == last_two(x.operand(0)));
}

/// A contraction of one axis that ends in one axis of each operand.
bool multiplies_matrices(const Value& x) {
  const auto* op = x.as<ir::Contract>();
  return op != nullptr && computes_in_f32(x) && op->left_sum.size() == 1 &&
         !op->left_rest(x.operand(0).rank()).empty() &&
         op->right_rest(x.operand(1).rank()).size() == 1;
}

/// The right operand of `product`, with an axis for each of the result's but the last two.
Value right_for_each_matrix(const Value& product, const Value& right, const AxisList& last_axes) {
  const AxisList& batch = product.as<ir::Contract>()->right_batch;
  const Value ordered = permute(right, joined(batch, last_axes));
  const Shape leading(product.shape().begin(), product.shape().end() - 2);
  return broadcast_to(
      unsqueeze(ordered, axis_range(static_cast<int>(batch.size()), product.rank() - 2)),
      joined(leading, last_two(ordered)));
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

/// Gathers what an attention computes for each score, and the values that this starts from.
class ScoreFormula {
 public:
  ScoreFormula(const std::vector<Value>& path, const Facts& facts)
      : path_(path), facts_(facts), matrix_(last_two(path.back())) {
    visit(path.back());
  }

  [[nodiscard]] const std::vector<Value>& leaves() const { return leaves_; }

  [[nodiscard]] Value apply(const Value& products, const std::vector<Value>& leaves) const {
    std::unordered_map<Value, Value> copies = {{path_.front(), products}};
    for (std::size_t i = 0; i < leaves_.size(); ++i) copies.emplace(leaves_[i], leaves[i]);
    for (const Value& step : steps_) {
      std::vector<Value> operands = step.node->operands();
      for (Value& operand : operands) operand = copies.at(operand);
      copies.emplace(step, ir::make(step.node->op(), std::move(operands)));
    }
    return copies.at(path_.back());
  }

 private:
  void visit(const Value& x) {
    const auto holds = [&](const std::vector<Value>& list) {
      return std::ranges::count(list, x) > 0;
    };
    if (x == path_.front() || holds(steps_) || holds(leaves_)) return;
    if (!holds(path_) && !takes_mask_step(x)) {
      leaves_.push_back(x);
      return;
    }
    for (const Value& operand : x.node->operands()) visit(operand);
    steps_.push_back(x);
  }

  /// A mask is computed where it is used, since it would take as much memory as the scores.
  bool takes_mask_step(const Value& x) {
    const bool is_step = is_elementwise(x.node->op()) || keeps_matrices(x);
    return is_step && last_two(x) == matrix_ && !facts_.is_constant(x) &&
           ++mask_steps_ <= max_mask_steps;
  }

  const std::vector<Value>& path_;
  const Facts& facts_;
  Shape matrix_;
  std::size_t mask_steps_ = 0;
  std::vector<Value> steps_;
  std::vector<Value> leaves_;
};

/// `x` less a uniform factor, which joins `scale`. Exporters scale the keys, and so a whole cache.
Value unscaled(const Value& x, double& scale) {
  const auto* op = x.as<ir::Binary>();
  if (op == nullptr || op->kind != BinaryOp::mul) return x;
  for (const int side : {0, 1}) {
    const std::optional<Scalar> factor = ir::uniform_value(x.operand(side));
    // One above 1 could make the queries overflow in the keys' place.
    if (!factor || !(std::abs(factor->to_double()) <= 1)) continue;
    scale *= factor->to_double();
    return x.operand(1 - side);
  }
  return x;
}

/// The operands of a `finite_unless` behind views, each seen through those views. The attention
/// takes them in its place, as the cleaned keys or values would be a copy of a whole cache.
std::optional<ir::FiniteUnless> before_cleaning(const Value& x) {
  if (!is_view(x.node->op())) return ir::as_finite_unless(*x.node);
  const std::optional<ir::FiniteUnless> source = before_cleaning(x.operand(0));
  if (!source) return std::nullopt;
  return ir::FiniteUnless{ir::make(x.node->op(), {source->is_used}),
                          ir::make(x.node->op(), {source->raw})};
}

Replacement as_one_attention(const Match& match, const Value& scores, bool zeroes_nan) {
  const Value& root = match.root();
  const std::vector<Value> path = path_from_products(scores, match.facts(), max_score_steps);
  if (path.empty() || scores.dtype() != DType::f32) return std::nullopt;
  const ScoreFormula formula(path, match.facts());

  const Value& products = path.front();
  const ir::Contract& first = *products.as<ir::Contract>();
  double scale = 1;
  const Value left = unscaled(products.operand(0), scale);
  const Value right = unscaled(products.operand(1), scale);
  const Value queries =
      permute(left, joined(joined(first.left_batch, first.left_rest(left.rank())), first.left_sum));
  const Value keys = right_for_each_matrix(products, right,
                                           joined(first.right_rest(right.rank()), first.right_sum));

  const ir::Contract& second = *root.as<ir::Contract>();
  Value values = right_for_each_matrix(
      root, root.operand(1), joined(second.right_sum, second.right_rest(root.operand(1).rank())));
  values = reshape(
      values, joined(Shape(scores.shape().begin(), scores.shape().end() - 2), last_two(values)));

  std::vector<Value> operands = joined({queries, keys, values}, formula.leaves());
  // For the keys and the values: the position of the operand that says which are used.
  std::array<std::optional<std::size_t>, 3> flags;
  for (const std::size_t i : {1, 2}) {
    const std::optional<ir::FiniteUnless> parts = before_cleaning(operands[i]);
    if (!parts) continue;
    operands[i] = parts->raw;
    flags[i] = operands.size();
    operands.push_back(parts->is_used);
  }

  const auto trace = [&](const std::vector<Value>& x) -> ir::AttentionParts {
    const auto cleaned = [&](std::size_t i) {
      const Value raw = cast(x[i], DType::f32);
      const std::optional<std::size_t>& flag = flags[i];
      return flag ? ir::finite_unless(x[*flag], raw) : raw;
    };
    const Value wide = cast(x[0], DType::f32);
    const int width = wide.rank() - 1;
    const AxisList batch = axis_range(0, width - 1);
    const Value sums = ir::make(ir::Contract{batch, batch, {width}, {width}},
                                {scale == 1 ? wide : wide * like(wide, scale), cleaned(1)});
    const Value rounded = reshape(cast(sums, products.dtype()), products.shape());
    return {sums, formula.apply(rounded, ir::rest_of(x, 3)), cleaned(2), zeroes_nan};
  };
  return reshape(cast(ir::tiled_attention(operands, trace), root.dtype()), root.shape());
}

bool weighs_values(const Value& x) {
  if (!multiplies_matrices(x)) return false;
  const ir::Contract& op = *x.as<ir::Contract>();
  return op.left_batch == axis_range(0, static_cast<int>(op.left_batch.size())) &&
         op.left_sum.front() == x.operand(0).rank() - 1;
}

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
    return y.rank() >= 2 &&
           y.operand(0).shape() == joined(Shape(y.shape().begin(), y.shape().end() - 1), {1});
  };
  return single_use(op<ir::Expand>(x).where(repeats_along_rows));
}

Pattern softmax_of(const Pattern& scores) {
  using enum BinaryOp;
  const Pattern shifted = single_use(binary(sub, scores, along_rows(row_reduction(max, scores))));
  const Pattern terms = single_use(unary(UnaryOp::exp, shifted));
  const Pattern total = row_reduction(add, terms);
  return either(single_use(binary(mul, terms, along_rows(binary(div, uniform(1), total)))),
                single_use(binary(div, terms, along_rows(total))));
}

/// `x`, perhaps rounded to 16 bits, and perhaps with other batch axes.
Pattern recast(const Pattern& x) {
  const Pattern rounded = either(single_use(op<ir::Cast>(x).where(computes_in_f32)), x);
  return either(single_use(op<ir::Reshape>(rounded).where(keeps_matrices)), rounded);
}

}  // namespace

ir::Function recognize_attention(const ir::Function& f, Control& control) {
  const Pattern scores = single_use(any());
  const Pattern weights = recast(softmax_of(scores));
  const Pattern is_nan = op<ir::Compare>(weights, weights).where([](const Value& x) {
    return x.as<ir::Compare>()->kind == CompareOp::not_equal;
  });
  const Pattern guarded = single_use(op<ir::Select>(single_use(is_nan), uniform(0), weights));
  const Pattern attention =
      op<ir::Contract>(either(recast(guarded), weights), any()).where(weighs_values);
  const auto replace = [=](const Match& match) {
    return as_one_attention(match, match[scores], match.contains(guarded));
  };
  return apply_once(f, {{"attention", attention, replace}}, control);
}

}  // namespace plait::optimize
