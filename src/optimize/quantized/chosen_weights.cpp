#include "optimize/quantized/chosen_weights.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::optimize {
namespace {

using ir::Expr;
using ir::Value;

/// The elements of a matrix for each one that is stored of it. Narrow codes and their padding stay
/// below this. What exceeds it is mostly shared by all choices, and is not worth a copy for each.
constexpr std::int64_t most_growth_of_a_choice = 16;

struct Choice {
  Expr position;
  Expr count;

  bool operator==(const Choice&) const = default;
};

/// The axis of which `node` takes one position, if that is all that it leaves to the run.
std::optional<int> chosen_axis(const ir::Node& node) {
  const auto* op = node.as<ir::Slice>();
  if (op == nullptr || !ir::static_extents(op->shape) || !ir::static_extents(op->steps)) {
    return std::nullopt;
  }
  const auto is_open = [](const Expr& start) { return !start.constant(); };
  if (std::ranges::count_if(op->starts, is_open) != 1) return std::nullopt;
  const auto axis =
      static_cast<int>(std::ranges::find_if(op->starts, is_open) - op->starts.begin());
  return op->shape[axis] == 1 ? std::optional(axis) : std::nullopt;
}

struct WeightNodes {
  explicit WeightNodes(const ir::Function& f) : constants(rewrite::constant_nodes(f)) {
    for (const ir::NodePtr& node : f.nodes()) {
      if (const std::optional<Choice> choice = choice_of(*node))
        chosen.emplace(node.get(), *choice);
    }
  }

  [[nodiscard]] std::optional<Choice> choice_of(const ir::Node& node) const {
    if (const std::optional<int> axis = chosen_axis(node)) {
      const Value& all = node.operands().front();
      if (!constants.contains(all.node.get())) return std::nullopt;
      return Choice{node.as<ir::Slice>()->starts[*axis], all.shape()[*axis]};
    }
    if (ir::TileRounding::of(node)) return std::nullopt;
    std::optional<Choice> choice;
    for (const Value& x : node.operands()) {
      if (constants.contains(x.node.get())) continue;
      const auto found = chosen.find(x.node.get());
      if (found == chosen.end() || (choice && *choice != found->second)) return std::nullopt;
      choice = found->second;
    }
    return choice && rewrite::is_static(node) ? choice : std::nullopt;
  }

  std::unordered_set<const ir::Node*> constants;
  std::unordered_map<const ir::Node*, Choice> chosen;
};

/// Whether `node` dequantizes an argument in blocks, which no activations come in.
bool dequantizes_given_weights(const ir::Node& node) {
  const auto* op = node.as<ir::Dequantize>();
  return op != nullptr && op->block > 1 && node.operands().front().as<ir::Parameter>() != nullptr;
}

/// What the slice `chosen` gives at each position, along a new first axis.
Value every_choice(const Value& chosen, int axis) {
  ir::Slice op = *chosen.as<ir::Slice>();
  op.starts[axis] = 0;
  op.steps[axis] = 1;
  op.shape[axis] = chosen.operand(0).shape()[axis];
  return unsqueeze(move_axis(ir::make(op, {chosen.operand(0)}), axis, 0), {axis + 1});
}

/// `unpacked` with each of its packed copies picked from those of all choices.
Value from_every_choice(const Value& unpacked, const Choice& choice) {
  const ir::Function packing({}, unpacked.node->operands());
  std::vector<Value> parameters;
  std::vector<Value> arguments;
  std::int64_t stored = 0;
  const ir::Function of_one =
      rewrite::rebuild(packing, [&](const ir::NodePtr& node, const ir::Node& /*original*/) {
        const std::optional<int> axis = chosen_axis(*node);
        if (!axis) return results_of(node);
        arguments.push_back(every_choice({node, 0}, *axis));
        stored += node->types().front().elements().offset();
        return std::vector{parameters.emplace_back(ir::parameter("", node->types().front()))};
      });
  if (unpacked.type().elements().offset() > most_growth_of_a_choice * stored) return unpacked;

  const ir::Function of_all =
      transform::vmap({parameters, of_one.results()},
                      ir::axis_range(0, static_cast<int>(parameters.size())), choice.count);
  std::vector<Value> copies = inline_call(of_all, arguments);
  for (Value& copy : copies) {
    copy = reshape(slice(copy, 0, choice.position, 1), ir::rest_of(copy.shape(), 1));
  }
  return {with_operands(unpacked.node, std::move(copies)), 0};
}

ir::Function pack_choices_in_one_region(const ir::Function& f) {
  const auto chooses = [](const ir::NodePtr& node) { return chosen_axis(*node).has_value(); };
  if (std::ranges::none_of(f.nodes(), chooses)) return f;
  const WeightNodes weights(f);
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    const auto choice = weights.chosen.find(&original);
    if (choice == weights.chosen.end() || !ir::panel_form({node, 0})) return results_of(node);
    return std::vector{from_every_choice({node, 0}, choice->second)};
  });
}

}  // namespace

std::unordered_set<const ir::Node*> weight_nodes(const ir::Function& f) {
  WeightNodes weights(f);
  for (const auto& [node, choice] : weights.chosen) weights.constants.insert(node);
  std::unordered_set<const ir::Node*> given;
  const auto is_given = [&](const Value& x) { return given.contains(x.node.get()); };
  for (const ir::NodePtr& node : f.nodes()) {
    const bool moves = is_view(node->op()) || node->as<ir::Concat>() != nullptr;
    const bool is_weight =
        moves ? std::ranges::all_of(node->operands(), is_given) : dequantizes_given_weights(*node);
    if (is_weight && rewrite::is_static(*node)) given.insert(node.get());
  }
  weights.constants.merge(given);
  return std::move(weights.constants);
}

ir::Function pack_every_choice(const ir::Function& f) {
  return rewrite::in_every_region(f, pack_choices_in_one_region);
}

}  // namespace plait::optimize
