#include "optimize/weights/lift_weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ir/weights/facts.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/instantiate.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// Up to this size, indices and masks belong to the architecture, and passes fold them.
constexpr std::int64_t longest_literal_table = 4096;

/// Whether each element is one more than the last, as an exporter folds the positions of a
/// sequence.
bool counts_up(const Array& array) {
  if (array.dtype() != DType::i64) return false;
  const std::uint64_t first = element(array, 0).bits();
  for (std::int64_t i = 1; i < array.size(); ++i) {
    if (element(array, i).bits() != first + i) return false;
  }
  return true;
}

bool is_weight_tensor(const Array& array) {
  const DType dtype = array.dtype();
  const bool may_be_trained = is_float(dtype) || (is_integer(dtype) && byte_size(dtype) <= 4);
  return array.size() > (may_be_trained ? 1 : longest_literal_table) && !counts_up(array);
}

/// Whether a formula would have it, as it has 0.5, 1e-5 or the lowest float. Training seldom gives
/// such a number, and passes look for some of them.
bool is_round(const Array& single) {
  const double value = element(single, 0).to_double();
  if (!is_float(single.dtype())) return value == 0 || std::abs(value) == 128;
  return !(std::abs(value) <= ir::moderate_magnitude) ||
         is_freshly_filled(Array::view(single.dtype(), {1}, single.data()));
}

/// Whether it is one of the numbers that exporters work out for a formula: a constant of GELU or of
/// a position encoding, an epsilon such as 2^-23, or the scale of an attention, which they may
/// split between the queries and the keys. Kernels are faster for knowing those.
bool is_worked_out(const Array& single) {
  constexpr int largest_width = 1024;
  const double value = std::abs(element(single, 0).to_double());
  const auto is_near = [&](double exact) {
    return std::abs(value - exact) <= traits(single.dtype()).epsilon * exact;
  };
  const auto is_root_of_a_width = [&](double degree) {
    const double width = std::round(std::pow(std::max(value, 1 / value), degree));
    const double root = std::pow(width, 1 / degree);
    return width <= largest_width && (width == 2 || std::fmod(width, 4) == 0) &&
           (is_near(root) || is_near(1 / root));
  };
  using std::numbers::pi;
  const std::array known = {0.044715, std::sqrt(2 / pi), pi, 2 * pi,
                            std::exp2(std::round(std::log2(value)))};
  return std::ranges::any_of(known, is_near) || is_root_of_a_width(2) || is_root_of_a_width(4);
}

bool is_binary(const ir::Node& node, BinaryOp kind) {
  const auto* op = node.as<ir::Binary>();
  return op != nullptr && op->kind == kind;
}

/// Whether the one element of `constant` may have been learnt: it has a name of its own, or
/// `reader` takes it as a bias, a scale or a zero point.
bool is_weight_scalar(const ir::Node& constant, const ir::Node& reader) {
  const Array& single = constant.as<ir::Constant>()->value;
  if (is_round(single)) return false;
  if (name_of(reader.op()).find("quantize") != std::string_view::npos) return true;
  if (!is_float(single.dtype())) return byte_size(single.dtype()) == 1 && reader.as<ir::Cast>();
  // The numbers within an op's formula have the label of that op.
  const std::string& label = constant.origin().label;
  if (!label.empty() && label != reader.origin().label && !is_worked_out(single)) return true;
  // Dynamic quantization multiplies a weight's scale by one that the call computes.
  if (is_binary(reader, BinaryOp::mul)) {
    return reader.types().front().elements() == 1 &&
           !std::ranges::all_of(reader.operands(), ir::is_stored);
  }
  return !single.shape().empty() && !is_binary(reader, BinaryOp::div) && !reader.as<ir::Unary>();
}

/// The other regions are formulas on single elements, which kernels take whole.
bool may_hold_weights(const ir::Node& node) {
  return is_control_flow(node.op()) || node.as<ir::Composite>() != nullptr;
}

ir::Function with_leaves(const ir::Function& f, const StoredWeights& stored) {
  if (!stored.lie_in(f)) return f;
  const auto holds_some = [&](const auto& field) { return stored.lie_in(*field.second); };
  const auto enter = [&](const ir::Region& region) {
    return std::make_shared<const ir::Function>(with_leaves(*region, stored));
  };
  return rewrite::rebuild_with_effects(
      f, [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects& effects) {
        if (const std::optional<int> position = stored.position_of(*original)) {
          return std::vector{ir::make(ir::Weight{node->types().front(), *position})};
        }
        if (std::ranges::none_of(regions_of(node->op()), holds_some)) return results_of(node);
        const ir::NodePtr copy = ir::make_node(with_regions(node->op(), enter), node->operands());
        if (!symbols_bound_by(*copy).empty()) effects.binders.push_back(copy);
        return results_of(copy);
      });
}

/// A weight takes no memory to keep, and behind a barrier it would be packed a second time.
ir::Function without_barriers_on_weights(const ir::Function& f) {
  const auto is_barrier = [](const ir::NodePtr& node) { return node->as<ir::Barrier>(); };
  if (std::ranges::none_of(f.nodes(), is_barrier)) return f;
  const std::unordered_set<const ir::Node*> constants = rewrite::constant_nodes(f);
  const auto is_weight = [](const ir::Node& node) { return node.as<ir::Weight>() != nullptr; };
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    const bool is_idle = is_barrier(node) && constants.contains(&original) &&
                         ir::any_node({{}, node->operands()}, is_weight);
    return is_idle ? node->operands() : results_of(node);
  });
}

}  // namespace

std::optional<int> StoredWeights::position_of(const ir::Node& node) const {
  const auto found = positions_.find(&node);
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

void StoredWeights::add(const ir::Node& constant) {
  const Array& value = constant.as<ir::Constant>()->value;
  const auto [entry, is_new] = by_identity_.emplace(identity_of(value), values_.size());
  if (is_new) values_.push_back(value);
  positions_.emplace(&constant, entry->second);
}

void StoredWeights::visit(const ir::Function& f) {
  const auto take = [&](const ir::Node& constant) {
    add(constant);
    holders_.insert(&f);
  };
  for (const ir::NodePtr& node : f.nodes()) {
    if (const auto* op = node->as<ir::Constant>(); op != nullptr && is_weight_tensor(op->value)) {
      take(*node);
    }
    if (is_view(node->op())) continue;
    for (const Value& operand : node->operands()) {
      const Value* source = &operand;
      while (is_view(source->node->op())) source = &source->operand(0);
      const auto* op = source->as<ir::Constant>();
      if (op != nullptr && op->value.size() == 1 && is_weight_scalar(*source->node, *node)) {
        take(*source->node);
      }
    }
    if (!may_hold_weights(*node)) continue;
    for (const auto& [name, region] : regions_of(node->op())) {
      visit(*region);
      if (lie_in(*region)) holders_.insert(&f);
    }
  }
}

ir::Function lift_weights(const ir::Function& f, const StoredWeights& stored,
                          const std::vector<int>& parameters) {
  ir::Function lifted = with_leaves(f, stored);
  if (parameters.empty()) return without_barriers_on_weights(lifted);
  std::vector<Value> arguments = f.parameters();
  for (const int i : parameters) {
    const Value& parameter = f.parameters().at(i);
    if (!ir::static_extents(parameter.shape())) continue;
    const ir::OriginScope scope(parameter.node->origin());
    arguments[i] =
        ir::make(ir::Weight{parameter.type(), static_cast<int>(stored.values().size()) + i});
  }
  ir::Effects effects;
  std::vector<Value> results = rewrite::splice(lifted, arguments, effects);
  return without_barriers_on_weights({f.parameters(), std::move(results), std::move(effects)});
}

}  // namespace plait::optimize
