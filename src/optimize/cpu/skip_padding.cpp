#include "optimize/cpu/skip_padding.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Expr;
using ir::Value;

/// Each tap is a kernel to compile.
constexpr std::int64_t most_taps_apart = 16;
/// With fewer rows, a product waits for its weights.
constexpr double least_costed_rows = 11;
/// To store a term and add it to the others takes as long as so many multiply-adds.
constexpr double cost_of_a_term = 16;
/// So many multiply-adds take as long as a launch.
constexpr double cost_of_a_launch = 1 << 16;
/// An extent that is a symbol is costed as at least this, since a small one would gain little.
constexpr std::int64_t least_assumed_extent = 64;
/// The share of the work that may be left. A dilation also makes the padded copy much larger.
constexpr double most_work_if_dilated = 0.85;
constexpr double most_work_otherwise = 0.7;

/// The outputs of one axis for which a tap lies within the input.
struct Reach {
  Expr first;
  Expr count;
  /// What the first of them reads.
  Expr source;
};

Reach reach_of(const ir::WindowAxis& axis, std::int64_t tap, const Expr& input) {
  const Expr outputs = axis.output_extent(input);
  const Expr shift = axis.dilation * tap - axis.before;
  const Expr first = min(max(ceil_div(-shift, axis.stride), 0), outputs);
  const Expr end = min(ceil_div(input - shift, axis.stride), outputs);
  return {first, max(end - first, 0), first * axis.stride + shift};
}

/// The position on each axis of the kernel, for each tap in row-major order.
std::vector<std::vector<std::int64_t>> taps_of(const ir::Window& window) {
  std::vector<std::vector<std::int64_t>> taps(1);
  for (const ir::WindowAxis& axis : window) {
    std::vector<std::vector<std::int64_t>> longer;
    for (const auto& tap : taps) {
      for (std::int64_t i = 0; i < axis.kernel.offset(); ++i)
        longer.push_back(ir::joined(tap, {i}));
    }
    taps = std::move(longer);
  }
  return taps;
}

bool is_mostly_padding(const Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const auto is_fixed = [](const ir::WindowAxis& axis) {
    return axis.kernel.constant() && axis.stride.constant() && axis.dilation.constant();
  };
  const ir::Shape& weights = y.operand(1).shape();
  if (y.dtype() != DType::f32 || op.groups != 1 || !std::ranges::all_of(op.window, is_fixed) ||
      !prove_less_equal(product(ir::first_of(weights, op.window.size())), most_taps_apart)) {
    return false;
  }
  const double channels = likely_count(weights.end()[-2]);
  const auto features = static_cast<double>(std::max<std::int64_t>(likely(weights.back()), 1));
  double together = 0;
  double apart = 0;
  for (const std::vector<std::int64_t>& tap : taps_of(op.window)) {
    double all = likely_count(y.shape().front());
    double reached = all;
    for (std::size_t i = 0; i < tap.size(); ++i) {
      const Expr& extent = y.operand(0).shape()[i + 1];
      const Expr input = extent.constant().value_or(std::max(likely(extent), least_assumed_extent));
      all *= likely_count(op.window[i].output_extent(input));
      reached *= likely_count(reach_of(op.window[i], tap[i], input).count);
    }
    together += std::max(all, least_costed_rows) * channels;
    if (reached > 0)
      apart += std::max(reached, least_costed_rows) * channels + reached * cost_of_a_term +
               cost_of_a_launch / features;
  }
  const bool is_dilated =
      std::ranges::any_of(op.window, [](const ir::WindowAxis& axis) { return axis.dilation != 1; });
  return apart < together * (is_dilated ? most_work_if_dilated : most_work_otherwise);
}

/// What one tap adds to `y`; absent if it reaches nothing.
std::optional<Value> term_of(const Value& y, const std::vector<std::int64_t>& tap) {
  const ir::Conv& op = *y.as<ir::Conv>();
  Value x = y.operand(0);
  Value weights = y.operand(1);
  ir::Shape before(y.rank(), 0);
  ir::Shape after = before;
  for (int i = 0; i < std::ssize(tap); ++i) {
    const Reach reach = reach_of(op.window[i], tap[i], x.shape()[i + 1]);
    if (reach.count == 0) return std::nullopt;
    x = slice(x, i + 1, reach.source, reach.count, op.window[i].stride);
    weights = slice(weights, i, tap[i], 1);
    before[i + 1] = reach.first;
    after[i + 1] = y.shape()[i + 1] - reach.first - reach.count;
  }
  const Value sums = ir::make(ir::Contract{{}, {}, {x.rank() - 1}, {0}, op.compute},
                              {x, reshape(weights, ir::rest_of(weights.shape(), tap.size()))});
  return pad(sums, before, after, like(y, 0));
}

rewrite::Replacement tap_by_tap(const rewrite::Match& match) {
  const Value& y = match.root();
  if (!is_surely_finite(y.operand(1))) return std::nullopt;
  std::optional<Value> total;
  for (const std::vector<std::int64_t>& tap : taps_of(y.as<ir::Conv>()->window)) {
    if (const std::optional<Value> term = term_of(y, tap)) total = total ? *total + *term : *term;
  }
  return total;
}

}  // namespace

ir::Function skip_padding(const ir::Function& f, rewrite::Control& control) {
  const rewrite::Pattern convolution = rewrite::op<ir::Conv>().where(is_mostly_padding);
  return apply_once(f, {{"skip_padding", convolution, tap_by_tap}}, control);
}

}  // namespace plait::optimize
