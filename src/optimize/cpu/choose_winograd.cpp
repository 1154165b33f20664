#include "optimize/cpu/choose_winograd.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/packed/winograd.hpp"
#include "ir/windows.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"
#include "target/integer_dots.hpp"

namespace plait::optimize {
namespace {

// Costs are in multiply-adds of a matrix product at full speed.

/// To take one element to the points or back: in cache, and through memory, as a gradient does.
constexpr double cost_of_a_point = 8;
constexpr double cost_of_a_stored_point = 12;
/// To find a tile, and to guard it.
constexpr double cost_of_a_tile = 1000;
/// To load a weight from main memory, which its multiply-adds can hide.
constexpr double cost_of_a_cold_weight = 11;
/// A weight that is an argument is transformed and packed in each call.
constexpr double cost_of_a_given_weight = 60;
/// Under `fast` it is rounded too, and then counts for more beside the faster products.
constexpr double cost_of_rounding_a_weight = 40;
/// The estimates are rough, and the direct method is more accurate and has smaller weights.
constexpr double least_gain = 1.4;
/// With fewer channels or features, a gradient's products are too small to run at full speed.
constexpr std::int64_t least_gradient_channels = 32;

/// The sizes of a convolution, or of the one whose weights' gradient is wanted.
struct Layer {
  ir::Conv op;
  /// That of its result.
  ir::Shape shape;
  ir::Expr channels;
  bool has_stored_weights = false;
  double point_cost = cost_of_a_point;
  /// How much faster the direct method is for being rounded to i16.
  double rounded_speed = 1;
};

double direct_cost(const Layer& layer) {
  double weights = likely_count(layer.channels * layer.shape.back());
  for (const ir::WindowAxis& axis : layer.op.window) weights *= likely_count(axis.kernel);
  double pixels = 1;
  for (const ir::Expr& extent : ir::first_of(layer.shape, layer.shape.size() - 1)) {
    pixels *= likely_count(extent);
  }
  return weights * std::max(pixels, cost_of_a_cold_weight);
}

double winograd_cost(const Layer& layer, const ir::Tiling& tiling) {
  const double channels = likely_count(layer.channels);
  const double features = likely_count(layer.shape.back());
  double tiles = likely_count(layer.shape.front());
  double weights = channels * features;
  for (std::size_t i = 0; i < tiling.size(); ++i) {
    tiles *= likely_count(tiling[i].steps(layer.shape[i + 1]) * tiling[i].dilation);
    weights *= tiling[i].groups();
  }
  double preparation = layer.has_stored_weights ? 0 : cost_of_a_given_weight;
  double speed = 1;
  if (!layer.has_stored_weights && layer.rounded_speed > 1 && may_be_rounded(tiling)) {
    preparation += cost_of_rounding_a_weight;
    speed = layer.rounded_speed;
  }
  const double products = weights * (std::max(tiles / speed, cost_of_a_cold_weight) + preparation);
  const double transforms = tiles * (channels + features) * layer.point_cost;
  return point_count(tiling) * (products + transforms) + tiles * cost_of_a_tile;
}

/// Absent if the direct method is better.
std::optional<ir::Tiling> choose_tiling(const Layer& layer, std::int64_t least_channels) {
  const std::vector<ir::Tiling> tilings = winograd_tilings(layer.op);
  if (tilings.empty() ||
      !prove_less_equal(least_channels, min(layer.channels, layer.shape.back()))) {
    return std::nullopt;
  }
  const auto cost = [&](const ir::Tiling& tiling) { return winograd_cost(layer, tiling); };
  const ir::Tiling best = std::ranges::min(tilings, {}, cost);
  const double gain = std::max(least_gain, may_be_rounded(best) ? 1 : layer.rounded_speed);
  return cost(best) * gain < direct_cost(layer) ? std::optional(best) : std::nullopt;
}

bool is_dense_in_f32(const ir::Value& y) {
  return y.dtype() == DType::f32 && y.as<ir::Conv>()->groups == 1;
}

rewrite::Replacement by_winograd(const rewrite::Match& match, const Arithmetic& arithmetic) {
  const ir::Value& y = match.root();
  const ir::Conv& op = *y.as<ir::Conv>();
  const ir::Value& weights = y.operand(1);
  const Layer layer = {
      .op = op,
      .shape = y.shape(),
      .channels = y.operand(0).shape().back(),
      .has_stored_weights = match.facts().is_constant(weights),
      .rounded_speed = arithmetic.fast ? integer_dots(arithmetic.target).i16_speed : 1};
  const std::optional<ir::Tiling> tiling = choose_tiling(layer, ir::winograd_least_channels);
  if (!tiling) return std::nullopt;
  return winograd_convolution(op, y.operand(0), weights, *tiling, layer.has_stored_weights);
}

/// A convolution with 3x3 results is the gradient of one with 3x3 weights: its kernel is that one's
/// cotangent, and batch and channels have swapped.
rewrite::Replacement as_winograd_gradient(const rewrite::Match& match) {
  const ir::Value& y = match.root();
  const ir::Conv& op = *y.as<ir::Conv>();
  const auto is_plain = [](const ir::WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1;
  };
  if (ir::spatial_extents(y.shape()) != ir::Shape{3, 3} ||
      !std::ranges::all_of(op.window, is_plain) || match.facts().is_constant(y.operand(1))) {
    return std::nullopt;
  }
  const ir::Value cotangent = permuted(y.operand(1), {2, 0, 1, 3});
  const std::optional<ir::Tiling> tiling = choose_tiling({.op = {ir::Window(2, {.kernel = 3})},
                                                          .shape = cotangent.shape(),
                                                          .channels = y.shape()[0],
                                                          .point_cost = cost_of_a_stored_point},
                                                         least_gradient_channels);
  if (!tiling) return std::nullopt;
  const ir::Value images = permuted(y.operand(0), {3, 1, 2, 0});
  // With its taps inside its channels, the result is a plain transpose of a file's weights.
  const ir::Value gradient =
      permute(winograd_weight_gradient(op, images, cotangent, *tiling), {2, 0, 1, 3});
  const auto directly = [&](ir::Effects&) -> std::vector<ir::Value> {
    return {ir::make(op, {permute(images, {3, 1, 2, 0}), permute(cotangent, {1, 2, 0, 3})})};
  };
  ir::Effects none;
  const std::vector<ir::Value> chosen = cond(
      is_winograd_gradient_accurate(op, images, cotangent, *tiling),
      [&](ir::Effects&) { return std::vector{gradient}; }, directly, none, ir::Extents::fixed);
  return chosen.front();
}

}  // namespace

ir::Function choose_winograd(const ir::Function& f, const Arithmetic& arithmetic,
                             rewrite::Control& control) {
  const auto forward = [&](const rewrite::Match& match) { return by_winograd(match, arithmetic); };
  const rewrite::Pattern convolution = rewrite::op<ir::Conv>().where(is_dense_in_f32);
  return apply_once(f,
                    {{"winograd_gradient", convolution, as_winograd_gradient},
                     {"winograd", convolution, forward}},
                    control);
}

}  // namespace plait::optimize
