// Interval arithmetic on what follows from stored values, such as the scale of a batch norm:
//
//     gamma / sqrt(variance + 1e-5)
//
// is finite if `gamma` and `variance` are moderate, and `variance` is not negative.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ir/weights/facts.hpp"

namespace plait::ir {
namespace {

/// More nodes than any front end puts between a scale and its use.
constexpr int longest_formula = 12;

struct Interval {
  double lowest = 0;
  double highest = 0;
};
/// Absent if an element may be NaN or infinite.
using Range = std::optional<Interval>;

Interval interval_of(std::initializer_list<double> ends) {
  return {std::min(ends), std::max(ends)};
}

/// A little under it, which allows for rounding on the way.
double largest_finite(DType dtype) {
  constexpr double largest_f16 = 65504;
  return 0.99 * (dtype == DType::f16 ? largest_f16 : std::numeric_limits<float>::max());
}

Range range_of_elements(const Array& array) {
  Interval all;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double x = element(array, i).to_double();
    if (!std::isfinite(x)) return std::nullopt;
    all = i == 0 ? Interval{x, x} : interval_of({all.lowest, all.highest, x});
  }
  return all;
}

Range range_of_weight(const Value& x, bool sign_matters) {
  if (!ask(x, {Question::Kind::is_moderate})) return std::nullopt;
  const bool is_nonnegative = sign_matters && ask(x, {Question::Kind::is_nonnegative});
  return Interval{is_nonnegative ? 0 : -moderate_magnitude, moderate_magnitude};
}

Range combined(BinaryOp op, Interval a, Interval b) {
  if (op == BinaryOp::add) return Interval{a.lowest + b.lowest, a.highest + b.highest};
  if (op == BinaryOp::sub) return Interval{a.lowest - b.highest, a.highest - b.lowest};
  if (op == BinaryOp::div && b.lowest >= std::numeric_limits<float>::min()) {
    return combined(BinaryOp::mul, a, {1 / b.highest, 1 / b.lowest});
  }
  if (op != BinaryOp::mul) return std::nullopt;
  return interval_of(
      {a.lowest * b.lowest, a.lowest * b.highest, a.highest * b.lowest, a.highest * b.highest});
}

Range range_of(const Value& x, bool sign_matters, int reach);

Range range_of_result(const Value& x, bool sign_matters, int reach) {
  const auto operand = [&](std::size_t i, bool needs_sign = false) {
    return range_of(x.operand(i), sign_matters || needs_sign, reach - 1);
  };
  if (const auto* op = x.as<Binary>()) {
    const Range a = operand(0);
    const Range b = a ? operand(1, op->kind == BinaryOp::div) : std::nullopt;
    return a && b ? combined(op->kind, *a, *b) : std::nullopt;
  }
  if (const auto* op = x.as<Unary>(); op != nullptr && op->kind == UnaryOp::sqrt) {
    const Range a = operand(0, true);
    if (!a || a->lowest < 0) return std::nullopt;
    return Interval{std::sqrt(a->lowest), std::sqrt(a->highest)};
  }
  if (const auto* op = x.as<Unary>(); op != nullptr && op->kind == UnaryOp::neg) {
    const Range a = operand(0);
    return a ? Range({-a->highest, -a->lowest}) : std::nullopt;
  }
  return std::nullopt;
}

/// A weight's sign is only asked for if it `sign_matters`, so that fewer facts bind the code.
Range range_of(const Value& x, bool sign_matters, int reach) {
  if (const auto* op = x.as<Constant>()) return range_of_elements(op->value);
  if (x.as<Weight>() != nullptr) return range_of_weight(x, sign_matters);
  if (reach == 0 || !is_float(x.dtype())) return std::nullopt;

  const bool widens = x.as<Cast>() != nullptr && x.dtype() == widened(x.operand(0).dtype());
  if (widens || is_view(x.node->op()) || x.as<Concat>() != nullptr) {
    Range all;
    for (const Value& operand : x.node->operands()) {
      const Range part = range_of(operand, sign_matters, reach - 1);
      if (!part) return std::nullopt;
      all = all ? interval_of({all->lowest, all->highest, part->lowest, part->highest}) : part;
    }
    return all;
  }
  const Range range = range_of_result(x, sign_matters, reach);
  const bool fits = range && std::max(-range->lowest, range->highest) <= largest_finite(x.dtype());
  return fits ? range : std::nullopt;
}

}  // namespace

bool is_surely_finite(const Value& x) { return range_of(x, false, longest_formula).has_value(); }

}  // namespace plait::ir
