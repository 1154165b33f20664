#include "optimize/algorithms/split_pools.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "ir/windows.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// From this width on, a window fills enough of a vector by itself.
constexpr std::int64_t least_reduced_width = 7;

/// What a pass over the image costs beside its taps, in taps. Planes must be staged first.
constexpr double taps_for_a_pass = 8;
constexpr double taps_for_a_pass_on_planes = 20;

double cost_of_all_taps(const ir::Window& window) {
  double taps = 1;
  for (const ir::WindowAxis& axis : window) taps *= likely_count(axis.kernel);
  return taps + taps_for_a_pass;
}

double cost_of_axes_in_turn(const ir::Window& window) {
  double taps = 0;
  for (const ir::WindowAxis& axis : window) taps += likely_count(axis.kernel);
  return taps + taps_for_a_pass_on_planes;
}

/// `x` as the terms of the pool `y`, so that its parts are summed as exactly as the whole would be.
Value as_terms(const Value& x, const Value& y) {
  const ir::Pool& op = *y.as<ir::Pool>();
  return op.kind == BinaryOp::add ? cast(x, ir::total_dtype(op.kind, op.window, y.dtype())) : x;
}

/// The pool `y` as a pool over `first` and then one over `second`, if that is quicker.
rewrite::Replacement in_two_passes(const Value& y, const ir::Window& first,
                                   const ir::Window& second, double (*cost)(const ir::Window&)) {
  // For each of the results, the first pass makes so many.
  double between = 1;
  for (std::size_t i = 0; i < second.size(); ++i) {
    const auto outputs = static_cast<double>(std::max<std::int64_t>(likely(y.shape()[i + 1]), 1));
    const ir::WindowAxis& axis = second[i];
    between *= ((outputs - 1) * likely_count(axis.stride) +
                likely_count((axis.kernel - 1) * axis.dilation + 1)) /
               outputs;
  }
  const ir::Pool& op = *y.as<ir::Pool>();
  if (between * cost(first) + cost(second) >= cost(op.window)) return std::nullopt;
  const Value partial = ir::make(ir::Pool{op.kind, first}, {as_terms(y.operand(0), y)});
  return cast(ir::make(ir::Pool{op.kind, second}, {partial}), y.dtype());
}

rewrite::Replacement separated(const rewrite::Match& match) {
  ir::Window rest = match.root().as<ir::Pool>()->window;
  const auto outermost =
      std::ranges::find_if(rest, [](const ir::WindowAxis& axis) { return axis.kernel != 1; });
  if (outermost == rest.end()) return std::nullopt;
  ir::Window first(rest.size());
  std::swap(first[outermost - rest.begin()], *outermost);
  return in_two_passes(match.root(), first, rest, cost_of_all_taps);
}

/// Pools short stretches, and then those. For a maximum they may overlap.
rewrite::Replacement in_stretches(const rewrite::Match& match) {
  const ir::Pool& op = *match.root().as<ir::Pool>();
  for (std::size_t i = 0; i < op.window.size(); ++i) {
    const ir::WindowAxis& axis = op.window[i];
    const std::int64_t taps = axis.kernel.constant().value_or(1);
    auto step = static_cast<std::int64_t>(std::sqrt(static_cast<double>(taps)));
    while (op.kind == BinaryOp::add && taps % step != 0) --step;
    if (step == 1) continue;
    ir::Window first = op.window;
    first[i].kernel = step + taps % step;
    first[i].stride = 1;
    ir::Window second(first.size());
    second[i] = {.kernel = taps / step, .stride = axis.stride, .dilation = axis.dilation * step};
    if (rewrite::Replacement split =
            in_two_passes(match.root(), first, second, cost_of_axes_in_turn))
      return split;
  }
  return std::nullopt;
}

/// Only for planes: with channels last, the pool's own kernel does as well.
rewrite::Replacement as_reduction(const rewrite::Match& match) {
  const Value& y = match.root();
  const ir::Pool& op = *y.as<ir::Pool>();
  Value x = y.operand(0);
  const int last = x.rank() - 1;
  const auto* turn = x.as<ir::Permute>();
  if (x.shape().back() != 1 && (turn == nullptr || turn->order[last - 1] != last)) {
    return std::nullopt;
  }
  if (!prove_less_equal(least_reduced_width, op.window.back().kernel)) return std::nullopt;
  x = permuted(x, ir::to_channels_first(last + 1));
  ir::Shape tiled = ir::first_of(x.shape(), 2);
  ir::AxisList taps;
  for (int i = 0; i < std::ssize(op.window); ++i) {
    const ir::WindowAxis& axis = op.window[i];
    const ir::Expr& count = y.shape()[i + 1];
    if (axis.before != 0 || axis.dilation != 1 || (axis.stride != axis.kernel && count != 1) ||
        !prove_less_equal(count * axis.kernel, x.shape()[i + 2])) {
      return std::nullopt;
    }
    x = slice(x, i + 2, 0, count * axis.kernel);
    tiled = ir::joined(tiled, {count, axis.kernel});
    taps.push_back(2 * i + 3);
  }
  const Value totals = reduce(op.kind, as_terms(reshape(x, tiled), y), taps);
  return move_axis(cast(totals, y.dtype()), 1, last);
}

rewrite::Pattern splittable_pool() {
  // A sum in 16 bits would be rounded twice.
  return rewrite::op<ir::Pool>().where([](const Value& y) {
    const ir::Pool& op = *y.as<ir::Pool>();
    return !op.window.empty() && (op.kind == BinaryOp::max || widened(y.dtype()) == y.dtype());
  });
}

}  // namespace

ir::Function split_long_pools(const ir::Function& f, rewrite::Control& control) {
  return apply_rules(f,
                     {{"pool_as_reduction", splittable_pool(), as_reduction},
                      {"pool_in_stretches", splittable_pool(), in_stretches}},
                     control);
}

ir::Function separate_pools(const ir::Function& f, rewrite::Control& control) {
  return apply_rules(f, {{"separate_pool", splittable_pool(), separated}}, control);
}

}  // namespace plait::optimize
