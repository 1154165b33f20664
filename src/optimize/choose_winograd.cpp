#include "optimize/choose_winograd.hpp"

#include <algorithm>

#include "ir/winograd.hpp"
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
/// With fewer channels or features, the products are too small to run at full speed.
constexpr std::int64_t least_channels = 32;

bool suits_winograd(const ir::Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const auto is_plain = [](const ir::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return y.dtype() == DType::f32 && op.groups == 1 && op.window.size() == 2 &&
         std::ranges::all_of(op.window, is_plain) &&
         prove_less_equal(least_channels, min(y.operand(0).shape()[3], y.shape()[3]));
}

/// A `side` of 1 stands for the direct method.
double convolution_cost(const ir::Value& y, int side, bool has_stored_weights) {
  const auto likely_count = [](const ir::Expr& x) { return static_cast<double>(likely(x)); };
  const ir::Shape& shape = y.shape();
  const double tiles = likely_count(shape[0]) * likely_count(ceil_div(shape[1], side)) *
                       likely_count(ceil_div(shape[2], side));
  const double channels = likely_count(y.operand(1).shape()[2]);
  const double features = likely_count(shape[3]);
  const double for_each_weight = std::max(tiles, cost_of_a_cold_weight);
  if (side == 1) return 9 * channels * features * for_each_weight;
  const double preparation = has_stored_weights ? 0 : cost_of_a_given_weight;
  return (side + 2) * (side + 2) *
         (channels * features * (for_each_weight + preparation) +
          tiles * (channels + features) * cost_of_a_point);
}

rewrite::Replacement by_winograd(const rewrite::Match& match) {
  const ir::Value& y = match.root();
  const auto cost = [&](int side) {
    return convolution_cost(y, side, match.facts().is_constant(y.operand(1)));
  };
  const int side = std::ranges::min({2, 4}, {}, cost);
  if (cost(side) * least_gain >= cost(1)) return std::nullopt;
  return winograd_convolution(*y.as<ir::Conv>(), y.operand(0), y.operand(1), side);
}

}  // namespace

ir::Function choose_winograd(const ir::Function& f, rewrite::Control& control) {
  return apply_once(f, {{"winograd", rewrite::op<ir::Conv>().where(suits_winograd), by_winograd}},
                    control);
}

}  // namespace plait::optimize
