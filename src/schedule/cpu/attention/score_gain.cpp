#include "schedule/cpu/attention/score_gain.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "ir/build.hpp"

namespace plait::schedule::cpu {
namespace {

constexpr double unknown_gain = std::numeric_limits<double>::infinity();

/// `gains` are those of the node's operands, of which some depend on the product.
double gain_of_binary(BinaryOp op, const ir::Node& node, const std::vector<double>& gains) {
  const auto size_of = [&](int side) -> std::optional<double> {
    const std::optional<Scalar> number = ir::uniform_value(node.operands()[side]);
    return number ? std::optional(std::abs(number->to_double())) : std::nullopt;
  };
  switch (op) {
    case BinaryOp::add:
    case BinaryOp::sub: return gains[0] + gains[1];
    case BinaryOp::max:
    case BinaryOp::min: return std::max(gains[0], gains[1]);
    case BinaryOp::mul:
      return gains[0] == 0 ? gains[1] * size_of(0).value_or(unknown_gain)
                           : gains[0] * size_of(1).value_or(unknown_gain);
    case BinaryOp::div: return size_of(1) ? gains[0] / *size_of(1) : unknown_gain;
    default: return unknown_gain;
  }
}

double gain_of(const ir::Node& node, const std::vector<double>& gains) {
  if (std::ranges::all_of(gains, [](double gain) { return gain == 0; })) return 0;
  if (const auto* op = node.as<ir::Binary>()) return gain_of_binary(op->kind, node, gains);
  if (const auto* op = node.as<ir::Unary>()) {
    const bool is_gentle =
        op->kind == UnaryOp::neg || op->kind == UnaryOp::abs || op->kind == UnaryOp::tanh;
    return is_gentle ? gains[0] : unknown_gain;
  }
  if (const auto* op = node.as<ir::Cast>()) return is_float(op->dtype) ? gains[0] : unknown_gain;
  if (node.as<ir::Select>() != nullptr && gains[0] == 0) return std::max(gains[1], gains[2]);
  return unknown_gain;
}

}  // namespace

double score_gain(const ir::Attention& op) {
  const ir::Function& formula = *op.score_mod;
  std::unordered_map<ir::Value, double> known = {{formula.parameters().front(), 1}};
  for (const ir::NodePtr& node : formula.nodes()) {
    std::vector<double> gains;
    for (const ir::Value& operand : node->operands()) gains.push_back(known[operand]);
    const double gain = gain_of(*node, gains);
    known.emplace(ir::Value{node, 0}, std::isnan(gain) ? unknown_gain : gain);
  }
  return known[formula.results().front()];
}

}  // namespace plait::schedule::cpu
