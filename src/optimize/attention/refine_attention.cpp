#include "optimize/attention/refine_attention.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "optimize/attention/hint_offsets.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"
#include "transform/attention/score_formula.hpp"
#include "transform/regions.hpp"

namespace plait::optimize {
namespace {

using ir::AttentionOperands;
using ir::Expr;
using ir::Shape;
using ir::Value;
using transform::keeps_matrices;
using transform::matrix_of;

/// A mask that takes more ops for each score is cheaper to store than to repeat for each head.
constexpr int max_mask_steps = 24;

// Scales and casts.

/// `x` with what `change` makes of the value beneath its views.
Value beneath_views(const Value& x, const std::function<Value(const Value&)>& change) {
  if (!is_view(x.node->op())) return change(x);
  return {ir::with_operands(x.node, {beneath_views(x.operand(0), change)}), 0};
}

/// Exporters scale the keys, and so a whole cache.
void move_factors_into_scale(AttentionOperands& x) {
  const std::optional<Scalar> given = ir::uniform_value(x.scale);
  if (!given) return;
  double scale = given->to_double();
  const auto unscaled = [&](const Value& scaled) {
    const auto* op = scaled.as<ir::Binary>();
    if (op == nullptr || op->kind != BinaryOp::mul) return scaled;
    for (const int side : {0, 1}) {
      const std::optional<Scalar> factor = ir::uniform_value(scaled.operand(side));
      // One above 1 could make the queries overflow in the keys' place.
      if (!factor || !(std::abs(factor->to_double()) <= 1)) continue;
      scale *= factor->to_double();
      return scaled.operand(1 - side);
    }
    return scaled;
  };
  x.queries = beneath_views(x.queries, unscaled);
  x.keys = beneath_views(x.keys, unscaled);
  x.scale = like(x.scale, scale);
}

/// `x / 8 + mask` would cost a division for each score.
void move_first_step_into_scale(ir::Attention& op, AttentionOperands& x) {
  const ir::Function& formula = *op.score_mod;
  const Value& product = formula.parameters().front();
  std::vector<ir::NodePtr> readers = formula.nodes();
  std::erase_if(readers, [&](const ir::NodePtr& node) {
    return std::ranges::count(node->operands(), product) == 0;
  });
  const std::optional<Scalar> given = ir::uniform_value(x.scale);
  if (!given || op.offsets_are_hints || readers.size() != 1) return;
  const Value step = {readers.front(), 0};
  const auto* binary = step.as<ir::Binary>();
  if (binary == nullptr) return;
  const bool is_first = step.operand(0) == product;
  const bool divides = binary->kind == BinaryOp::div && is_first;
  const std::optional<Scalar> number = ir::uniform_value(step.operand(is_first ? 1 : 0));
  if (!number || (!divides && binary->kind != BinaryOp::mul)) return;
  const double factor = divides ? 1 / number->to_double() : number->to_double();
  if (!(std::abs(factor) <= 1) || factor == 0) return;
  x.scale = like(x.scale, given->to_double() * factor);
  transform::StandIns rest;
  rest.set({step}, {product});
  for (const ir::NodePtr& node : formula.nodes()) {
    if (node != step.node) rest.set({{node, 0}}, {{rest.updated(node), 0}});
  }
  op.score_mod = transform::region_of({formula.parameters(), rest.of(formula.results())});
}

Value before_widening(const Value& x) {
  const bool widens = x.as<ir::Cast>() != nullptr && widened(x.operand(0).dtype()) == x.dtype();
  return widens ? x.operand(0) : x;
}

// Groups of heads.

/// Keys or values, with one of each `group` neighbouring heads that are equal.
struct SharedHeads {
  Value heads;
  Expr group;
};

Shape with_heads(Shape shape, const Expr& heads) {
  shape.end()[-3] = heads;
  return shape;
}

std::optional<SharedHeads> shared_heads(const Value& x) {
  if (x.rank() < 3 || !keeps_matrices(x)) return std::nullopt;
  const Value& source = x.operand(0);
  const Expr& heads = x.shape().end()[-3];
  const bool is_expand = x.as<ir::Expand>() != nullptr;
  if (is_expand && source.shape().end()[-3] == 1 && heads != 1) {
    return SharedHeads{broadcast_to(source, with_heads(x.shape(), 1)), heads};
  }
  const std::optional<SharedHeads> inner = shared_heads(source);
  if (!inner || (is_expand && source.shape().end()[-3] != heads)) return std::nullopt;
  const Expr fewer = heads == inner->group ? 1 : floor_div(heads, inner->group);
  if (fewer * inner->group != heads) return std::nullopt;
  const Shape shape = with_heads(x.shape(), fewer);
  return SharedHeads{is_expand ? broadcast_to(inner->heads, shape) : reshaped(inner->heads, shape),
                     inner->group};
}

void group_heads(AttentionOperands& x) {
  const std::optional<SharedHeads> keys = shared_heads(x.keys);
  const std::optional<SharedHeads> values = shared_heads(x.values);
  if (!keys || !values || keys->group != values->group || x.queries.shape().end()[-3] != 1) return;
  const int head_axis = x.keys.rank() - 3;
  for (const std::optional<Value>& bound : {x.query_starts, x.lengths}) {
    if (bound && bound->shape()[head_axis] != 1) return;
  }
  const auto regroup = [&](Value& operand) {
    Shape shape = operand.shape();
    if (shape[head_axis] == 1) return;
    shape[head_axis] = keys->heads.shape()[head_axis];
    shape[head_axis + 1] = keys->group;
    operand = reshaped(operand, shape);
  };
  regroup(x.queries);
  if (x.sinks) regroup(*x.sinks);
  std::ranges::for_each(x.score_operands, regroup);
  x.keys = keys->heads;
  x.values = values->heads;
}

// Masks.

/// Computes the masks where they are used, since they would take as much memory as the scores.
class MaskSteps {
 public:
  MaskSteps(Shape matrix, const rewrite::Facts& facts)
      : matrix_(std::move(matrix)), facts_(facts) {}

  bool takes(const Value& x) {
    // What follows from a matrix of constants is computed ahead, and is no larger.
    int searched = 0;
    if (!is_matrix(x) || (facts_.is_constant(x) && needs_stored_matrix(x, searched))) return false;
    return ++taken_ <= max_mask_steps;
  }

 private:
  [[nodiscard]] bool is_matrix(const Value& x) const {
    const Shape own = matrix_of(x);
    return own == matrix_ || (own.size() == 2 && own[0] != 1 && own[1] != 1);
  }

  bool needs_stored_matrix(const Value& x, int& searched) const {
    if (!is_matrix(x) || ir::uniform_value(x)) return false;
    if (!keeps_matrices(x) && (!is_elementwise(x.node->op()) || ++searched > max_mask_steps)) {
      return true;
    }
    return std::ranges::any_of(x.node->operands(), [&](const Value& operand) {
      return needs_stored_matrix(operand, searched);
    });
  }

  Shape matrix_;
  const rewrite::Facts& facts_;
  int taken_ = 0;
};

void absorb_masks(ir::Attention& op, AttentionOperands& x, const rewrite::Facts& facts) {
  MaskSteps steps(ir::rest_of(x.scores_shape(), x.queries.rank() - 2), facts);
  transform::ScoreFormula formula(x.wide_dtype(), std::nullopt,
                                  [&](const Value& step) { return steps.takes(step); });
  std::vector<Value> arguments = {formula.product()};
  for (const Value& operand : x.score_operands) arguments.push_back(formula.element_of(operand));
  const std::vector<Value> results = ir::inline_call(*op.score_mod, arguments);
  op.score_mod = formula.score_mod({results[0], results[1]});
  x.score_operands = formula.operands();
}

std::vector<Value> refined(const rewrite::Match& match) {
  const ir::Node& node = *match.root().node;
  ir::Attention op = *node.as<ir::Attention>();
  AttentionOperands x = AttentionOperands::of(node);
  absorb_masks(op, x, match.facts());
  move_first_step_into_scale(op, x);
  hint_offsets(op, x);
  move_factors_into_scale(x);
  x.keys = beneath_views(x.keys, before_widening);
  x.values = beneath_views(x.values, before_widening);
  group_heads(x);
  const ir::NodePtr attention = make_attention(op, x);
  return {ir::reshape({attention, 0}, node.types()[0].shape),
          ir::reshape({attention, 1}, node.types()[1].shape)};
}

}  // namespace

ir::Function refine_attention(const ir::Function& f, rewrite::Control& control) {
  return apply_once(f, {{"refine_attention", rewrite::op<ir::Attention>(), nullptr, refined}},
                    control);
}

}  // namespace plait::optimize
