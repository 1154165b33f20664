#include "optimize/cpu/choose_winograd.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/packed/winograd.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

// Costs are in multiply-adds of a matrix product at full speed.

/// To take one element to the points or back, through memory.
constexpr double cost_of_a_point = 12;
/// To load a weight from main memory, which its multiply-adds can hide.
constexpr double cost_of_a_cold_weight = 11;
/// A weight that is an argument is transformed and packed in each call.
constexpr double cost_of_a_given_weight = 60;
/// The estimates are rough, and the direct method is more accurate and takes less memory.
constexpr double least_gain = 1.4;

/// The sizes of a convolution, or of the one whose weights' gradient is wanted.
struct Layer {
  /// That of its result.
  ir::Shape shape;
  ir::Expr channels;
  bool has_stored_weights = false;
};

/// A `side` of 1 stands for the direct method.
double convolution_cost(const Layer& layer, int side) {
  const auto likely_count = [](const ir::Expr& x) { return static_cast<double>(likely(x)); };
  const ir::Shape& shape = layer.shape;
  const double tiles = likely_count(shape[0]) * likely_count(ceil_div(shape[1], side)) *
                       likely_count(ceil_div(shape[2], side));
  const double channels = likely_count(layer.channels);
  const double features = likely_count(shape[3]);
  const double for_each_weight = std::max(tiles, cost_of_a_cold_weight);
  if (side == 1) return 9 * channels * features * for_each_weight;
  const double preparation = layer.has_stored_weights ? 0 : cost_of_a_given_weight;
  return (side + 2) * (side + 2) *
         (channels * features * (for_each_weight + preparation) +
          tiles * (channels + features) * cost_of_a_point);
}

/// Absent if the direct method is better.
std::optional<int> choose_side(const Layer& layer) {
  if (!prove_less_equal(ir::winograd_least_channels, min(layer.channels, layer.shape[3])))
    return std::nullopt;
  const auto cost = [&](int side) { return convolution_cost(layer, side); };
  const int side = std::ranges::min({2, 4}, {}, cost);
  return cost(side) * least_gain < cost(1) ? std::optional(side) : std::nullopt;
}

bool is_plain_convolution(const ir::Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const auto is_plain = [](const ir::WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1;
  };
  return y.dtype() == DType::f32 && op.groups == 1 && op.window.size() == 2 &&
         std::ranges::all_of(op.window, is_plain);
}

rewrite::Replacement by_winograd(const rewrite::Match& match) {
  const ir::Value& y = match.root();
  const ir::Value& weights = y.operand(1);
  if (weights.shape()[0] != 3 || weights.shape()[1] != 3) return std::nullopt;
  const std::optional<int> side =
      choose_side({y.shape(), weights.shape()[2], match.facts().is_constant(weights)});
  if (!side) return std::nullopt;
  return winograd_convolution(*y.as<ir::Conv>(), y.operand(0), weights, *side);
}

/// A convolution with 3x3 results is the gradient of one with 3x3 weights: its kernel is that one's
/// cotangent, and batch and channels have swapped.
rewrite::Replacement as_winograd_gradient(const rewrite::Match& match) {
  const ir::Value& y = match.root();
  if (y.shape()[1] != 3 || y.shape()[2] != 3 || match.facts().is_constant(y.operand(1))) {
    return std::nullopt;
  }
  const ir::Value cotangent = permuted(y.operand(1), {2, 0, 1, 3});
  const std::optional<int> side = choose_side({cotangent.shape(), y.shape()[0]});
  if (!side) return std::nullopt;
  const ir::Value images = permuted(y.operand(0), {3, 1, 2, 0});
  const ir::Conv& op = *y.as<ir::Conv>();
  const ir::Value gradient = winograd_weight_gradient(op, images, cotangent, *side);
  const auto directly = [&](ir::Effects&) -> std::vector<ir::Value> {
    const ir::Value sums =
        ir::make(op, {permute(images, {3, 1, 2, 0}), permute(cotangent, {1, 2, 0, 3})});
    return {permute(sums, {1, 2, 0, 3})};
  };
  ir::Effects none;
  const std::vector<ir::Value> chosen = cond(
      is_winograd_gradient_accurate(op, images, cotangent, *side),
      [&](ir::Effects&) { return std::vector{gradient}; }, directly, none, ir::Extents::fixed);
  return permute(chosen.front(), {2, 0, 1, 3});
}

}  // namespace

ir::Function choose_winograd(const ir::Function& f, rewrite::Control& control) {
  const rewrite::Pattern convolution = rewrite::op<ir::Conv>().where(is_plain_convolution);
  return apply_once(f,
                    {{"winograd", convolution, by_winograd},
                     {"winograd_gradient", convolution, as_winograd_gradient}},
                    control);
}

}  // namespace plait::optimize
