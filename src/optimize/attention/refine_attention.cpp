#include "optimize/attention/refine_attention.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "optimize/attention/group_heads.hpp"
#include "optimize/attention/hint_offsets.hpp"
#include "rewrite/rules.hpp"
#include "transform/attention/score_formula.hpp"
#include "transform/regions.hpp"

namespace plait::optimize {
namespace {

using ir::AttentionOperands;
using ir::Shape;
using ir::Value;
using transform::keeps_matrices;
using transform::matrix_of;

/// A mask that takes more ops for each score is cheaper to store than to repeat for each head.
constexpr int max_mask_steps = 24;
/// That of dropout differs for each head, and storing it would take memory that grows with the
/// square of the length. This leaves room for drawing its random numbers.
constexpr int max_dropout_steps = 200;
/// A cotangent is divided by the factor that has left its matrix, and must not underflow before.
constexpr double least_moved_factor = 1.0 / 1024;

// Scales and casts.

/// `x` with what `change` makes of the value beneath its views.
Value beneath_views(const Value& x, const std::function<Value(const Value&)>& change) {
  if (!is_view(x.node->op())) return change(x);
  return {ir::with_operands(x.node, {beneath_views(x.operand(0), change)}), 0};
}

/// Exporters scale the keys, and so a whole cache. Gives the factor that it has taken from
/// `matrix`.
double move_factor_into_scale(Value& matrix, Value& scale) {
  const std::optional<Scalar> given = ir::uniform_value(scale);
  if (!given) return 1;
  double moved = 1;
  matrix = beneath_views(matrix, [&](const Value& scaled) {
    const auto* op = scaled.as<ir::Binary>();
    if (op == nullptr || op->kind != BinaryOp::mul) return scaled;
    for (const int side : {0, 1}) {
      const std::optional<Scalar> factor = ir::uniform_value(scaled.operand(side));
      const double size = factor ? std::abs(factor->to_double()) : 0;
      // One above 1 could make the queries overflow in the keys' place.
      const bool may_move = size >= least_moved_factor && size <= 1;
      if (!may_move) continue;
      moved = factor->to_double();
      return scaled.operand(1 - side);
    }
    return scaled;
  });
  scale = like(scale, given->to_double() * moved);
  return moved;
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

// Masks.

/// Computes the masks where they are used, since they would take as much memory as the scores.
class MaskSteps {
 public:
  MaskSteps(Shape matrix, const rewrite::Facts& facts, int most)
      : matrix_(std::move(matrix)), facts_(facts), left_(most) {}

  bool takes(const Value& x) {
    // What follows from a matrix of constants is computed ahead, and is no larger.
    int searched = 0;
    if (!is_matrix(x) || (facts_.is_constant(x) && needs_stored_matrix(x, searched))) return false;
    return --left_ >= 0;
  }

 private:
  [[nodiscard]] bool is_matrix(const Value& x) const {
    const Shape own = matrix_of(x);
    return own == matrix_ || (own.size() == 2 && own[0] != 1 && own[1] != 1);
  }

  bool needs_stored_matrix(const Value& x, int& searched) const {
    if (!is_matrix(x) || ir::uniform_value(x)) return false;
    if (x.as<ir::Barrier>() != nullptr) return needs_stored_matrix(x.operand(x.index), searched);
    if (!keeps_matrices(x) && (!is_elementwise(x.node->op()) || ++searched > max_mask_steps)) {
      return true;
    }
    return std::ranges::any_of(x.node->operands(), [&](const Value& operand) {
      return needs_stored_matrix(operand, searched);
    });
  }

  Shape matrix_;
  const rewrite::Facts& facts_;
  int left_;
};

void absorb_masks(ir::Attention& op, AttentionOperands& x, const rewrite::Facts& facts) {
  MaskSteps steps(ir::rest_of(x.scores_shape(), x.queries.rank() - 2), facts,
                  max_mask_steps + (has_dropout(op) ? max_dropout_steps : 0));
  transform::ScoreFormula formula(x.wide_dtype(), std::nullopt,
                                  [&](const Value& step) { return steps.takes(step); });
  std::vector<Value> arguments = {formula.product()};
  for (const Value& operand : x.score_operands) arguments.push_back(formula.element_of(operand));
  const std::vector<Value> results = ir::inline_call(*op.score_mod, arguments);
  op.score_mod = formula.score_mod(ir::Score::of(results));
  x.score_operands = formula.operands();
}

void refine_scores(ir::Attention& op, AttentionOperands& x, const rewrite::Facts& facts) {
  absorb_masks(op, x, facts);
  move_first_step_into_scale(op, x);
  hint_offsets(op, x);
}

std::vector<Value> refined(const rewrite::Match& match) {
  const ir::Node& node = *match.root().node;
  ir::Attention op = *node.as<ir::Attention>();
  AttentionOperands x = AttentionOperands::of(node);
  refine_scores(op, x, match.facts());
  move_factor_into_scale(x.queries, x.scale);
  move_factor_into_scale(x.keys, x.scale);
  x.keys = beneath_views(x.keys, before_widening);
  x.values = beneath_views(x.values, before_widening);
  group_heads(x);
  const ir::NodePtr attention = make_attention(op, x);
  return {ir::reshape({attention, 0}, node.types()[0].shape),
          ir::reshape({attention, 1}, node.types()[1].shape)};
}

/// Casts stay, as a cotangent has the dtype of its matrix.
std::vector<Value> refined_backward(const rewrite::Match& match) {
  const ir::NodePtr& node = match.root().node;
  ir::Attention op = *attention_of(*node);
  AttentionOperands x = AttentionOperands::of(*node);
  refine_scores(op, x, match.facts());
  std::vector<double> factors = {1, 1, 1};
  if (x.queries.dtype() == DType::f32 && x.keys.dtype() == DType::f32) {
    factors[ir::AttentionCotangents::queries] = move_factor_into_scale(x.queries, x.scale);
    factors[ir::AttentionCotangents::keys] = move_factor_into_scale(x.keys, x.scale);
  }
  const ir::NodePtr backward = ir::make_node(
      ir::AttentionBackward{op, transform::vjp_of_score(*op.score_mod)},
      ir::joined(x.in_order(), ir::AttentionResiduals::of(node->operands()).in_order()));
  std::vector<Value> cotangents;
  for (const double factor : factors) {
    const Value cotangent = {backward, static_cast<int>(cotangents.size())};
    cotangents.push_back(factor == 1 ? cotangent : cotangent * like(cotangent, 1 / factor));
  }
  // A backward op is still whole only if the others are unused.
  for (const ir::Type& type : ir::rest_of(node->types(), factors.size())) {
    cotangents.push_back(ir::zeros(type));
  }
  return cotangents;
}

}  // namespace

ir::Function refine_attention(const ir::Function& f, rewrite::Control& control) {
  const std::vector<rewrite::Rule> rules = {
      {"refine_attention", rewrite::op<ir::Attention>(), nullptr, refined},
      {"refine_attention_backward", rewrite::op<ir::AttentionBackward>(), nullptr,
       refined_backward}};
  return group_heads_of_backward(apply_once(f, rules, control), control);
}

}  // namespace plait::optimize
