#include "optimize/layout/taps_as_features.hpp"

#include "ir/build.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// Each tap is a term of one kernel, and each of its features is stored.
constexpr std::int64_t most_moved_taps = 16;
/// Adding a term takes a scalar load, and as long as this many multiply-adds of vectors.
constexpr std::int64_t cost_of_a_term = 3;

/// Whether it saves a third of the work, counted in multiply-adds of vectors along `axis`.
bool pays_to_move_taps(const Value& y, int axis, int lanes) {
  const ir::WindowAxis& window = y.as<ir::Conv>()->window[axis];
  const ir::Shape& weights = y.operand(1).shape();
  if (!ir::static_extents(weights) || window.stride != 1 || window.kernel == 1) return false;
  const std::int64_t taps = weights[axis].offset();
  const std::int64_t features = weights.back().offset();
  if (taps > most_moved_taps || features == 0 || features > lanes / 2) return false;

  const std::int64_t depth = y.operand(1).type().elements().offset() / (taps * features);
  const auto outputs = static_cast<double>(likely(y.shape()[axis + 1]));
  const double inputs = outputs + static_cast<double>((taps - 1) * likely(window.dilation));
  const std::int64_t vectors = (taps * features + lanes - 1) / lanes;
  const double before = outputs * static_cast<double>(taps * depth);
  const double after = inputs * static_cast<double>(vectors * depth) +
                       outputs * static_cast<double>(taps * features * cost_of_a_term);
  return 3 * after < 2 * before;
}

Value with_taps_moved(const Value& y, int axis) {
  ir::Conv op = *y.as<ir::Conv>();
  const ir::WindowAxis window = op.window[axis];
  op.window[axis] = {.before = window.before, .after = window.after};
  const Value& weights = y.operand(1);
  const int last = y.rank() - 1;
  const ir::Expr& features = y.shape().back();
  ir::Shape shape = weights.shape();
  shape[axis] = 1;
  shape.back() = window.kernel * features;
  const Value terms =
      ir::make(op, {y.operand(0), reshape(move_axis(weights, axis, last - 1), shape)});

  const auto term = [&](std::int64_t tap) {
    const Value shifted = slice(terms, axis + 1, window.dilation * tap, y.shape()[axis + 1]);
    return slice(shifted, last, features * tap, features);
  };
  Value sum = term(0);
  for (std::int64_t tap = 1; tap < weights.shape()[axis].offset(); ++tap) sum = sum + term(tap);
  return sum;
}

}  // namespace

ir::Function taps_as_features(const ir::Function& f, const Target& target,
                              rewrite::Control& control) {
  const auto is_dense_f32 = [](const Value& y) {
    return y.dtype() == DType::f32 && y.as<ir::Conv>()->groups == 1;
  };
  const auto replace = [&](const rewrite::Match& match) -> rewrite::Replacement {
    const Value& y = match.root();
    for (int axis = y.rank() - 3; axis >= 0; --axis) {
      if (pays_to_move_taps(y, axis, target.lanes(DType::f32))) return with_taps_moved(y, axis);
    }
    return std::nullopt;
  };
  return apply_rules(
      f, {{"taps_as_features", rewrite::op<ir::Conv>().where(is_dense_f32), replace}}, control);
}

}  // namespace plait::optimize
