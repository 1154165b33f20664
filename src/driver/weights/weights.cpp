#include "driver/weights/weights.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/built_in.hpp"
#include "driver/weights/unmerge.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "rewrite/instantiate.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {
namespace {

using ir::joined;
using ir::Value;

/// Whether its operands after the first are scales and zero points.
bool quantizes(const ir::Node& node) {
  const std::string_view name = name_of(node.op());
  return node.as<ir::Dequantize>() != nullptr || name == "dequantize" || name == "quantize" ||
         name == "quantize_to_nibbles";
}

/// Finds the labelled constants of a function and of its branches and loops.
class LabelledConstants {
 public:
  void visit(const ir::Function& f) {
    const auto freeze = [this](const Value& scale) { freeze_sources(scale); };
    for (const ir::NodePtr& node : f.nodes()) {
      for (const Value& operand : node->operands()) add_use(*operand.node);
      if (quantizes(*node)) std::ranges::for_each(ir::rest_of(node->operands(), 1), freeze);
      if (!is_control_flow(node->op())) continue;
      for (const auto& [name, region] : regions_of(node->op())) visit(*region);
    }
    for (const Value& result : f.results()) add_use(*result.node);
  }

  std::vector<Weight> weights;

 private:
  void add_use(const ir::Node& node) {
    const auto* op = node.as<ir::Constant>();
    const std::string& label = node.origin().label;
    if (op == nullptr || op->value.shape().empty()) return;
    if (label.empty() || label.ends_with(built_in_mark)) return;
    const auto [entry, is_new] = positions_.emplace(identity_of(op->value), weights.size());
    if (is_new) {
      weights.push_back({names_.take(label), op->value, 0, is_float(op->value.dtype())});
    }
    ++weights[entry->second].uses;
  }

  /// A scale that is made of stored elements does not train. One that is found from a weight, as by
  /// its largest element, leaves that weight alone.
  void freeze_sources(const Value& scale) {
    std::unordered_set<const ir::Node*> seen;
    for (std::vector pending = {scale.node.get()}; !pending.empty();) {
      const ir::Node& node = *pending.back();
      pending.pop_back();
      if (const auto* op = node.as<ir::Constant>()) {
        const auto found = positions_.find(identity_of(op->value));
        if (found != positions_.end()) weights[found->second].is_trainable = false;
      }
      if (!seen.insert(&node).second || !(is_view(node.op()) || is_elementwise(node.op())))
        continue;
      for (const Value& operand : node.operands()) pending.push_back(operand.node.get());
    }
  }

  UniqueNames names_;
  std::map<ArrayIdentity, std::size_t> positions_;
};

Value parameter_for(const Weight& weight) {
  return ir::parameter(weight.name, {weight.value.dtype(), ir::to_shape(weight.value.shape())});
}

/// Turns the `chosen` ones of a model's weights into parameters, after a function's own.
class WeightLifter {
 public:
  WeightLifter(const std::vector<Weight>& weights, const WeightValues& chosen) : index_(weights) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!chosen.contains(weights[i].name)) continue;
      positions_.emplace(i, lifted_.size());
      lifted_.push_back(weights[i]);
    }
  }

  /// In the order of the new parameters.
  [[nodiscard]] const std::vector<Weight>& lifted() const { return lifted_; }

  [[nodiscard]] ir::Function lift(const ir::Function& f) const {
    std::vector<Value> added(lifted_.size());
    std::ranges::transform(lifted_, added.begin(), parameter_for);
    std::unordered_map<const ir::Node*, ir::NodePtr> copies;
    const auto copy_of = [&](const Value& x) { return Value{copies.at(x.node.get()), x.index}; };
    const auto enter = [&](const ir::Region& region) {
      return std::make_shared<const ir::Function>(lift(*region));
    };
    for (const ir::NodePtr& node : f.nodes()) {
      std::vector<Value> operands = node->operands();
      std::ranges::transform(operands, operands.begin(), copy_of);
      const ir::OriginScope scope(node->origin());
      ir::NodePtr& copy = copies[node.get()];
      if (const std::optional<std::size_t> weight = find(*node)) {
        copy = added[*weight].node;
      } else if (holds_weights(*node)) {
        copy = ir::make_node(with_regions(node->op(), enter), joined(operands, added));
      } else {
        copy = with_operands(node, std::move(operands));
      }
    }
    const ir::Function copied = rewrite::redirect(f, copy_of);
    return {joined(f.parameters(), added), copied.results(), copied.effects()};
  }

 private:
  [[nodiscard]] std::optional<std::size_t> find(const ir::Node& node) const {
    const auto* op = node.as<ir::Constant>();
    const auto weight = op == nullptr ? std::nullopt : index_.find(node.origin().label, op->value);
    if (!weight || !positions_.contains(*weight)) return std::nullopt;
    return positions_.at(*weight);
  }

  [[nodiscard]] bool holds_weights(const ir::Node& node) const {
    if (!is_control_flow(node.op())) return false;
    return std::ranges::any_of(regions_of(node.op()), [&](const auto& field) {
      return std::ranges::any_of(field.second->nodes(), [&](const ir::NodePtr& inner) {
        return find(*inner) || holds_weights(*inner);
      });
    });
  }

  WeightIndex index_;
  std::vector<Weight> lifted_;
  /// From the positions among all weights to those in `lifted_`.
  std::map<std::size_t, std::size_t> positions_;
};

/// `apply`, for `inputs` that the model's graph takes.
ir::Function apply_graph(const Model& model, std::vector<Value> parameters,
                         const WeightValues& weights, std::vector<Value> inputs) {
  const Model::State& state = model.state();
  const ir::Function& f = state.unfolded ? *state.unfolded : state.function();
  const WeightLifter lifter(weights.empty() ? std::vector<Weight>() : weights_of(model), weights);
  require_not_built_in(model, lifter.lifted());
  for (const Weight& weight : lifter.lifted()) inputs.push_back(weights.at(weight.name));
  ir::Effects effects;
  std::vector<Value> results = rewrite::instantiate(lifter.lift(f), inputs, effects);
  return {std::move(parameters), std::move(results), std::move(effects)};
}

/// Whether the graph of an ONNX model takes nothing for granted that `inputs` might not meet.
bool graph_serves(const Model& model, const std::vector<Value>& inputs) {
  if (has_graph_for_each_size(model) || !model.state().guards.assumptions.empty()) return false;
  // A file may give one name to extents that differ, or a rank that is not the data's.
  sym::Substitution extents;
  const auto agree = [&](const ir::Expr& stated, const ir::Expr& given) {
    if (const auto symbol = stated.symbol())
      return extents.emplace(*symbol, given).first->second == given;
    return stated == given;
  };
  const auto fits = [&](const Value& parameter, const Value& input) {
    return input.as<ir::Parameter>() != nullptr && parameter.dtype() == input.dtype() &&
           std::ranges::equal(parameter.shape(), input.shape(), agree);
  };
  return std::ranges::equal(model.state().graph->parameters(), inputs, fits);
}

/// Whether the graph may rely on the elements of `weight`, as on axes, or on zero points of 0.
bool may_be_built_in(const Weight& weight, const Model::State& model) {
  return is_read_by_importer(weight) || model.settings.contains(weight.name);
}

}  // namespace

std::vector<Weight> weights_of(const Model& model) {
  const Model::State& state = model.state();
  if (state.source) {
    std::vector<Weight> weights = list_weights(*state.source);
    for (Weight& weight : weights) weight.is_trainable &= !state.settings.contains(weight.name);
    return weights;
  }
  if (state.weights) return *state.weights;
  LabelledConstants constants;
  constants.visit(state.function());
  return constants.weights;
}

ir::Function apply(const Model& model, std::vector<Value> parameters, const WeightValues& weights,
                   const std::vector<Value>& inputs) {
  const Model::State& state = model.state();
  std::vector<Value> arguments = inputs.empty() ? state.function().parameters() : inputs;
  if (inputs.empty()) parameters = joined(parameters, arguments);
  if (!state.source) return apply_graph(model, std::move(parameters), weights, arguments);

  // What the importer has read must be an input from the start, if it is to be replaced.
  std::vector<Value> opened = arguments;
  bool has_graph = inputs.empty() || graph_serves(model, inputs);
  for (const Weight& weight : weights.empty() ? std::vector<Weight>() : weights_of(model)) {
    if (!weights.contains(weight.name) || !may_be_built_in(weight, state)) continue;
    opened.push_back(parameter_for(weight));
    arguments.push_back(weights.at(weight.name));
    has_graph = false;
  }
  // The import builds in an input that is computed, such as the constant that picks a branch.
  for (std::ptrdiff_t i = std::ssize(inputs); i-- > 0;) {
    if (inputs[i].as<ir::Parameter>() == nullptr) arguments.erase(arguments.begin() + i);
  }
  return apply_graph(has_graph ? model : reimport(model, opened), std::move(parameters), weights,
                     std::move(arguments));
}

plait_file::Contents contents_of(const Model& model) {
  return exact_contents_of(model.state().source ? unmerged(model) : model);
}

plait_file::Contents exact_contents_of(const Model& model) {
  const ir::Function& f = model.state().function();
  const std::vector<Weight> weights = weights_of(model);
  return {.function = f,
          .inputs = model.inputs(),
          .outputs = model.outputs(),
          .weights = weights,
          .unfolded = model.state().unfolded,
          .parameter_count = model.parameter_count(),
          .metadata = model.metadata(),
          .roles = {built_in_weights(model, weights), model.state().roles.kept}};
}

Model changed(const Model& model, const std::function<Model(const ir::Function&)>& change) {
  plait_file::Contents contents = contents_of(model);
  Model::State state = change(contents.function).state();
  if (contents.unfolded) state.unfolded = change(*contents.unfolded).state().function();
  state.weights = std::move(contents.weights);
  state.parameter_count = contents.parameter_count;
  state.metadata = std::move(contents.metadata);
  state.roles = std::move(contents.roles);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace plait::driver
