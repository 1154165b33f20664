#include "schedule/node_traits.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "schedule/index_map.hpp"
#include "schedule/kernel_kind.hpp"
#include "target/row_limits.hpp"

namespace plait::schedule {
namespace {

/// Enough for a causal mask; a longer formula is cheaper to load than to repeat.
constexpr int max_formula_size = 16;

/// Enough for GELU by tanh, or Mish.
constexpr std::size_t max_activation_size = 24;

/// Enough to unpack codes, and to repeat and apply two tables, with the views around them.
constexpr std::size_t max_dequantization_size = 64;

bool is_cheap(const ir::Node& node) {
  if (const auto* op = node.as<ir::Constant>()) return op->value.size() == 1;
  if (const auto* op = node.as<ir::Unary>()) return !row_of(op->kind).expensive;
  if (const auto* op = node.as<ir::Binary>()) return !row_of(op->kind).expensive;
  return is_elementwise(node.op()) || is_view(node.op()) || node.as<ir::Iota>() != nullptr ||
         node.as<ir::FromExtent>() != nullptr;
}

/// Narrow floats that a matrix product uses so often are widened first, for a GPU's library.
constexpr std::int64_t least_uses_of_widened = 256;

bool is_worth_widening(const Value& operand, const ir::Node& product) {
  return product.as<ir::Contract>() != nullptr &&
         likely(operation_count(product)) >=
             2 * least_uses_of_widened * likely(operand.type().elements());
}

bool is_single(const ir::Type& type) { return type.elements() == 1; }

/// Leaves and views may be larger, as tables to take elements from.
bool fits_in_registers(const ir::NodePtr& node) {
  if (node->as<ir::Custom>() != nullptr) return false;
  if (node->operands().empty() && !is_control_flow(node->op())) return true;
  if (is_view(node->op())) return true;
  if (!std::ranges::all_of(node->types(), is_single)) return false;
  if (const auto* scan = node->as<ir::Scan>(); scan != nullptr) {
    if (scan->carried < std::ssize(node->types())) return false;
  }
  return is_elementwise(node->op()) || node->as<ir::Gather>() != nullptr ||
         is_scalar_control(*node);
}

}  // namespace

bool is_given(const Value& value) {
  return value.as<ir::Parameter>() != nullptr || value.as<ir::Constant>() != nullptr;
}

Value without_border(const Value& padded) {
  const auto* op = padded.as<ir::Pad>();
  const bool adds_only_a_border = op != nullptr && op->before[0] == 0 && op->after[0] == 0 &&
                                  op->before[3] == 0 && op->after[3] == 0 &&
                                  ir::uniform_value(padded.operand(1)) == traits(DType::f32).zero;
  return adds_only_a_border ? padded.operand(0) : padded;
}

bool is_anchor(const Value& value) { return anchor_kind(value).has_value(); }

bool stands_alone(const ir::Node& node) {
  return is_control_flow(node.op()) || node.as<ir::Custom>() != nullptr;
}

bool is_scalar_control(const ir::Node& node) {
  if (!is_control_flow(node.op()) || !symbols_bound_by(node).empty()) return false;
  return std::ranges::all_of(regions_of(node.op()), [](const auto& named) {
    const ir::Function& region = *named.second;
    return region.effects().binders.empty() && region.effects().checks.empty() &&
           std::ranges::all_of(types_of(region.results()), is_single) &&
           std::ranges::all_of(region.nodes(), fits_in_registers);
  });
}

bool has_own_extents(const Value& value) {
  return std::ranges::any_of(symbols_bound_by(*value.node), [&](const Symbol& symbol) {
    return std::ranges::count(value.shape(), Expr(symbol)) > 0;
  });
}

NodeTraits::NodeTraits(const ir::Function& function) {
  const rewrite::Uses uses(function);
  for (const ir::NodePtr& node : function.nodes()) {
    int size = is_cheap(*node) ? 1 : max_formula_size + 1;
    for (const Value& operand : node->operands()) {
      const auto found = formula_sizes_.find(operand.node.get());
      size += found == formula_sizes_.end() ? max_formula_size : found->second;
    }
    if (size <= max_formula_size) formula_sizes_[node.get()] = size;

    const bool keeps_elements =
        is_elementwise(node->op()) || (is_view(node->op()) && !stretches(*node));
    const auto continues = [&](const auto& chain) {
      return keeps_elements && std::ranges::any_of(node->operands(), chain);
    };
    if (node->as<ir::Reduce>() != nullptr ||
        continues([&](const Value& x) { return follows_reduction(x); })) {
      after_reduction_.insert(node.get());
    }
    if (is_anchor({node, 0}) ||
        continues([&](const Value& x) { return follows_anchor(x) && uses.count(x) == 1; }) ||
        closes_fork({node, 0}, uses)) {
      after_anchor_.insert(node.get());
    }
    if (node->as<ir::Contract>() != nullptr || node->as<ir::Conv>() != nullptr) {
      for (const Value& operand : node->operands()) note_dequantization(operand, *node);
    }
  }
}

/// Whether `end` is a formula, such as `x * sigmoid(x)`, that holds every use of an `x` which
/// follows an anchor.
bool NodeTraits::closes_fork(const Value& end, const rewrite::Uses& uses) const {
  if (!is_elementwise(end.node->op())) return false;
  std::vector<Value> formula = {end};
  std::vector<Value> operands;
  for (std::size_t i = 0; i < formula.size() && i < max_activation_size; ++i) {
    for (const Value& x : formula[i].node->operands()) {
      operands.push_back(x);
      if (std::ranges::count(operands, x) < uses.count(x)) continue;
      if (follows_anchor(x)) return true;
      if (is_elementwise(x.node->op())) formula.push_back(x);
    }
  }
  return false;
}

/// If `operand` is floats, by a short formula of cheap ops on given values, among which are bytes
/// or narrower floats.
void NodeTraits::note_dequantization(const Value& operand, const ir::Node& product) {
  if (!is_float(operand.dtype())) return;
  const auto is_narrow = [&](const Value& x) {
    if (!is_float(x.dtype())) return is_integer(x.dtype()) && byte_size(x.dtype()) == 1;
    return byte_size(x.dtype()) < byte_size(operand.dtype()) &&
           !is_worth_widening(operand, product);
  };
  std::vector<const ir::Node*> steps = {operand.node.get()};
  bool reads_codes = false;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!is_cheap(*steps[i]) || steps.size() > max_dequantization_size) return;
    for (const Value& x : steps[i]->operands()) {
      if (!is_given(x)) steps.push_back(x.node.get());
      reads_codes |= is_given(x) && is_narrow(x);
    }
  }
  if (reads_codes) dequantizing_.insert(steps.begin(), steps.end());
}

bool NodeTraits::dequantizes_weights(const Value& value) const {
  return dequantizing_.contains(value.node.get());
}

bool NodeTraits::is_free(const Value& value) const {
  return is_view(value.node->op()) || formula_sizes_.contains(value.node.get());
}

bool NodeTraits::is_centered(const Value& value) const {
  const auto* unary = value.as<ir::Unary>();
  if (unary != nullptr && unary->kind == UnaryOp::exp) return is_centered(value.operand(0));
  const auto* op = value.as<ir::Binary>();
  if (op == nullptr || op->kind != BinaryOp::sub) return false;
  const Value center = look_through_views(value.operand(1), Index(value.rank())).value;
  return follows_reduction(center) &&
         likely(value.type().elements()) > max_strided_row * likely(center.type().elements());
}

bool NodeTraits::follows_reduction(const Value& value) const {
  return after_reduction_.contains(value.node.get());
}

bool NodeTraits::follows_anchor(const Value& value) const {
  return after_anchor_.contains(value.node.get());
}

}  // namespace plait::schedule
