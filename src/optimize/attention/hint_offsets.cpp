// A comparison of a key's position with a query's splits the scores along a diagonal. Interval
// arithmetic then tells whether all the scores on one side of it are hidden.

#include "optimize/attention/hint_offsets.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/function.hpp"

namespace plait::optimize {
namespace {

using ir::Expr;
using ir::Value;

// Positions.

/// `per_key * key + per_query * query + offset`.
struct PositionSum {
  std::int64_t per_key = 0;
  std::int64_t per_query = 0;
  Expr offset;
};
using MaybeSum = std::optional<PositionSum>;

/// Small enough that sums of them cannot overflow.
constexpr std::int64_t largest_position_term = std::int64_t{1} << 30;
/// The most ops that are followed back from one value.
constexpr int max_position_steps = 32;

bool holds_positions(const Value& x) { return x.dtype() == DType::i32 || x.dtype() == DType::i64; }

/// Of a list whose positions have been folded. `per_key` is the step.
MaybeSum sum_in_list(const Array& list) {
  const auto at = [&](std::int64_t i) { return element(list, i).to_double(); };
  if (list.size() == 0 || std::abs(at(0)) > largest_position_term) return std::nullopt;
  const double step = list.size() == 1 ? 0 : at(1) - at(0);
  if (std::abs(step) > 1) return std::nullopt;
  for (std::int64_t i = 2; i < list.size(); ++i) {
    if (at(i) - at(i - 1) != step) return std::nullopt;
  }
  return PositionSum{static_cast<std::int64_t>(step), 0, static_cast<std::int64_t>(at(0))};
}

/// Follows integer arithmetic back to positions, extents and constants.
class PositionFinder {
 public:
  PositionFinder(const ir::Function& score_mod, const ir::AttentionOperands& operands) {
    for (std::size_t i = 0; i < operands.score_operands.size(); ++i) {
      operands_.emplace(score_mod.parameters()[i + 1], operands.score_operands[i]);
    }
  }

  /// `x` is a value of the formula.
  MaybeSum find(const Value& x) {
    steps_ = 0;
    return sum_of(x);
  }

 private:
  /// Outside the formula, a value may vary along one axis, whose positions count as keys.
  MaybeSum sum_of(const Value& x) {
    const auto long_axes = x.rank() - std::ranges::count(x.shape(), Expr(1));
    if (!holds_positions(x) || long_axes > 1 || ++steps_ > max_position_steps) return std::nullopt;
    if (const auto found = operands_.find(x); found != operands_.end()) {
      return sum_of_operand(found->second);
    }
    if (x.as<ir::Iota>() != nullptr) return PositionSum{.per_key = long_axes};
    if (const auto* op = x.as<ir::FromExtent>()) return PositionSum{.offset = op->extent};
    if (const auto* op = x.as<ir::Constant>()) return sum_in_list(op->value);
    if (x.as<ir::Reshape>() != nullptr || x.as<ir::Cast>() != nullptr) return sum_of(x.operand(0));
    if (x.as<ir::Expand>() != nullptr && x.operand(0).type().elements() == 1) {
      return sum_of(x.operand(0));
    }
    const auto* op = x.as<ir::Binary>();
    if (op == nullptr || (op->kind != BinaryOp::add && op->kind != BinaryOp::sub)) {
      return std::nullopt;
    }
    const MaybeSum a = sum_of(x.operand(0));
    const MaybeSum b = sum_of(x.operand(1));
    if (!a || !b) return std::nullopt;
    const std::int64_t sign = op->kind == BinaryOp::add ? 1 : -1;
    return PositionSum{a->per_key + sign * b->per_key, a->per_query + sign * b->per_query,
                       a->offset + sign * b->offset};
  }

  MaybeSum sum_of_operand(const Value& operand) {
    MaybeSum sum = sum_of(operand);
    if (!sum || sum->per_key == 0 || operand.shape().back() != 1) return sum;
    if (operand.shape().end()[-2] == 1) return std::nullopt;
    std::swap(sum->per_key, sum->per_query);
    return sum;
  }

  std::unordered_map<Value, Value> operands_;
  int steps_ = 0;
};

/// A comparison that is `up_to_it` where `key <= query + offset`, and the opposite elsewhere.
struct Diagonal {
  Expr offset;
  bool up_to_it = false;
};

std::optional<Diagonal> diagonal_of(const Value& x, PositionFinder& positions) {
  using enum CompareOp;
  const auto* op = x.as<ir::Compare>();
  if (op == nullptr || op->kind == equal || op->kind == not_equal) return std::nullopt;
  // As `0 <= excess`.
  const bool is_ascending = op->kind == less || op->kind == less_equal;
  const MaybeSum excess =
      positions.find(x.operand(is_ascending ? 1 : 0) - x.operand(is_ascending ? 0 : 1));
  if (!excess || std::abs(excess->per_key) != 1 || excess->per_query != -excess->per_key) {
    return std::nullopt;
  }
  const Expr spare = excess->offset - (op->kind == less || op->kind == greater ? 1 : 0);
  return excess->per_key < 0 ? Diagonal{spare, true} : Diagonal{-spare - 1, false};
}

// Intervals.

/// Bools are 0 and 1.
struct Interval {
  double lowest = 0;
  double highest = 0;

  [[nodiscard]] bool is_point() const { return lowest == highest; }
};
/// Nothing stands for any value, NaN included.
using MaybeInterval = std::optional<Interval>;

MaybeInterval interval_around(const std::vector<Scalar>& values) {
  Interval all = {values.front().to_double(), values.front().to_double()};
  for (const Scalar& value : values) {
    if (std::isnan(value.to_double())) return std::nullopt;
    all = {std::min(all.lowest, value.to_double()), std::max(all.highest, value.to_double())};
  }
  return all;
}

/// Whether the op's extremes, and any NaN that it gives, are at the corners of its operands.
bool is_monotonic(const ir::Op& op, const std::vector<Interval>& operands) {
  using enum BinaryOp;
  const auto is_factor = [](const Interval& x) {
    return x.is_point() && std::isfinite(x.lowest) && x.lowest != 0;
  };
  if (const auto* unary = std::get_if<ir::Unary>(&op)) {
    return unary->kind == UnaryOp::neg || unary->kind == UnaryOp::tanh ||
           unary->kind == UnaryOp::bit_not;
  }
  if (const auto* compare = std::get_if<ir::Compare>(&op)) {
    const bool is_order =
        compare->kind != CompareOp::equal && compare->kind != CompareOp::not_equal;
    return is_order || std::ranges::all_of(operands, &Interval::is_point);
  }
  if (const auto* cast = std::get_if<ir::Cast>(&op)) return is_float(cast->dtype);
  const auto* binary = std::get_if<ir::Binary>(&op);
  if (binary == nullptr) return false;
  if (binary->kind == mul) return std::ranges::any_of(operands, is_factor);
  if (binary->kind == div) return is_factor(operands[1]);
  return std::ranges::count(std::array{add, sub, max, min, bit_and, bit_or}, binary->kind) > 0;
}

MaybeInterval interval_at_corners(const Value& x, const std::vector<Interval>& operands) {
  const DType dtype = x.operand(0).dtype();
  std::vector<Scalar> corners;
  for (const double first : {operands.front().lowest, operands.front().highest}) {
    for (const double last : {operands.back().lowest, operands.back().highest}) {
      const Scalar a = Scalar::from_double(dtype, first);
      const Scalar b = Scalar::from_double(dtype, last);
      if (const auto* op = x.as<ir::Unary>()) corners.push_back(apply(op->kind, a));
      if (const auto* op = x.as<ir::Binary>()) corners.push_back(apply(op->kind, a, b));
      if (const auto* op = x.as<ir::Compare>()) {
        corners.push_back(Scalar::from_integer(DType::boolean, apply(op->kind, a, b) ? 1 : 0));
      }
      if (x.as<ir::Cast>() != nullptr) corners.push_back(Scalar::from_double(x.dtype(), first));
    }
  }
  return interval_around(corners);
}

MaybeInterval interval_of(const Value& x, const std::vector<MaybeInterval>& operands) {
  if (is_integer(x.dtype())) return std::nullopt;
  if (const std::optional<Scalar> number = ir::uniform_value(x)) return interval_around({*number});
  if (x.as<ir::Select>() != nullptr) {
    const Interval condition = operands[0].value_or(Interval{0, 1});
    if (condition.is_point()) return operands[condition.lowest != 0 ? 1 : 2];
    const MaybeInterval& yes = operands[1];
    const MaybeInterval& no = operands[2];
    if (!yes || !no) return std::nullopt;
    return Interval{std::min(yes->lowest, no->lowest), std::max(yes->highest, no->highest)};
  }
  std::vector<Interval> known;
  for (const MaybeInterval& operand : operands) {
    if (operand) known.push_back(*operand);
  }
  if (known.size() == operands.size() && is_monotonic(x.node->op(), known)) {
    return interval_at_corners(x, known);
  }
  return x.dtype() == DType::boolean ? MaybeInterval({0, 1}) : std::nullopt;
}

/// A bound on the scores of moderate products, where `comparison` gives `outcome`.
double highest_score(const ir::Function& score_mod, const Value& comparison, bool outcome) {
  constexpr double largest = ir::AttentionHints::largest_product;
  const double flag = outcome ? 1 : 0;
  std::unordered_map<Value, MaybeInterval> intervals = {
      {score_mod.parameters().front(), Interval{-largest, largest}},
      {comparison, Interval{flag, flag}}};
  for (const ir::NodePtr& node : score_mod.nodes()) {
    std::vector<MaybeInterval> operands;
    for (const Value& operand : node->operands()) operands.push_back(intervals.at(operand));
    intervals.emplace(Value{node, 0}, interval_of({node, 0}, operands));
  }
  const MaybeInterval& score = intervals.at(score_mod.results().front());
  return score ? score->highest : std::numeric_limits<double>::infinity();
}

}  // namespace

void hint_offsets(ir::Attention& op, const ir::AttentionOperands& operands) {
  if (op.causal_offset || op.window_offset || op.has_query_starts) return;
  const ir::Function& formula = *op.score_mod;
  PositionFinder positions(formula, operands);
  for (const ir::NodePtr& node : formula.nodes()) {
    const Value comparison = {node, 0};
    const std::optional<Diagonal> diagonal = diagonal_of(comparison, positions);
    if (!diagonal) continue;
    if (highest_score(formula, comparison, !diagonal->up_to_it) <=
        ir::AttentionHints::highest_hidden_score) {
      op.causal_offset = diagonal->offset;
    } else if (highest_score(formula, comparison, diagonal->up_to_it) ==
               -std::numeric_limits<double>::infinity()) {
      op.window_offset = diagonal->offset + 1;
    }
  }
  op.offsets_are_hints = op.causal_offset || op.window_offset;
}

}  // namespace plait::optimize
