#include "driver/weights/weights.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights/unmerge.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {
namespace {

using ir::joined;
using ir::Value;

/// Finds the labelled constants of a function and of its branches and loops.
class LabelledConstants {
 public:
  void visit(const ir::Function& f) {
    for (const ir::NodePtr& node : f.nodes()) {
      for (const Value& operand : node->operands()) add_use(*operand.node);
      if (!is_control_flow(node->op())) continue;
      for (const auto& [name, region] : regions_of(node->op())) visit(*region);
    }
    for (const Value& result : f.results()) add_use(*result.node);
  }

  std::vector<Weight> weights;

 private:
  void add_use(const ir::Node& node) {
    const auto* op = node.as<ir::Constant>();
    if (op == nullptr || op->value.shape().empty() || node.origin().label.empty()) return;
    const auto [entry, is_new] = positions_.emplace(identity_of(op->value), weights.size());
    if (is_new) {
      weights.push_back(
          {names_.take(node.origin().label), op->value, 0, is_float(op->value.dtype())});
    }
    ++weights[entry->second].uses;
  }

  UniqueNames names_;
  std::map<ArrayIdentity, std::size_t> positions_;
};

Value parameter_for(const Weight& weight) {
  return ir::parameter(weight.name, {weight.value.dtype(), ir::to_shape(weight.value.shape())});
}

/// Turns weights into parameters, after a function's own.
class WeightLifter {
 public:
  explicit WeightLifter(const std::vector<Weight>& weights) : weights_(weights), index_(weights) {}

  [[nodiscard]] ir::Function lift(const ir::Function& f) const {
    std::vector<Value> added(weights_.size());
    std::ranges::transform(weights_, added.begin(), parameter_for);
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
    const ir::Function lifted = rewrite::redirect(f, copy_of);
    return {joined(f.parameters(), added), lifted.results(), lifted.effects()};
  }

 private:
  [[nodiscard]] std::optional<std::size_t> find(const ir::Node& node) const {
    const auto* op = node.as<ir::Constant>();
    return op == nullptr ? std::nullopt : index_.find(node.origin().label, op->value);
  }

  [[nodiscard]] bool holds_weights(const ir::Node& node) const {
    if (!is_control_flow(node.op())) return false;
    return std::ranges::any_of(regions_of(node.op()), [&](const auto& field) {
      return std::ranges::any_of(field.second->nodes(), [&](const ir::NodePtr& inner) {
        return find(*inner) || holds_weights(*inner);
      });
    });
  }

  const std::vector<Weight>& weights_;
  WeightIndex index_;
};

/// The model's function with constants for `weights`, from whose values nothing is worked out.
ir::Function import_unfolded(const Model& model, const std::vector<Weight>& weights) {
  const std::vector<Value>& inputs = model.state().function().parameters();
  std::vector<Value> parameters = inputs;
  std::vector<Value> arguments = inputs;
  StandIns stand_ins;
  for (const Weight& weight : weights) {
    if (!weight.is_trainable) continue;
    const ir::OriginScope scope({weight.name});
    stand_ins.emplace(weight.name, parameters.emplace_back(parameter_for(weight)));
    arguments.push_back(ir::constant(weight.value));
  }
  if (stand_ins.empty()) return model.state().function();
  ir::Effects effects;
  std::vector<Value> results =
      rewrite::splice(apply(model, parameters, stand_ins, inputs), arguments, effects);
  return {inputs, std::move(results), std::move(effects)};
}

/// The importer folds small weights into the masks and the indices that they decide. Once they are
/// trained, those are stale, and without the ONNX file nothing could work them out again.
std::optional<ir::Function> unfolded_of(const Model& model, std::vector<Weight>& weights) {
  if (!model.state().source) return model.state().unfolded;
  const auto try_import = [&](const std::vector<Weight>& some) -> std::optional<ir::Function> {
    try {
      return import_unfolded(model, some);
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  const auto is_trainable_scalar = [](const Weight& weight) {
    return weight.is_trainable && weight.value.shape().empty();
  };
  std::vector<Weight> tensors = weights;
  for (Weight& weight : tensors) weight.is_trainable &= !is_trainable_scalar(weight);
  std::optional<ir::Function> unfolded = try_import(tensors);
  if (!unfolded) {
    // Some op must know the value of a weight, which therefore cannot be trained.
    for (Weight& weight : tensors) weight.is_trainable &= try_import({weight}).has_value();
    unfolded = import_unfolded(model, tensors);
  }
  const std::string text = to_string(*unfolded);
  // Scalars seldom train, so they are not worth a second function, which might be a slower one.
  const bool has_scalars = std::ranges::any_of(weights, is_trainable_scalar);
  const std::optional<ir::Function> general = has_scalars ? try_import(weights) : std::nullopt;
  if (!general || to_string(*general) != text) weights = std::move(tensors);
  return text == to_string(model.state().function()) ? std::nullopt : unfolded;
}

}  // namespace

std::vector<Weight> weights_of(const Model& model) {
  const Model::State& state = model.state();
  if (state.source) return list_weights(*state.source);
  if (state.weights) return *state.weights;
  LabelledConstants constants;
  constants.visit(state.function());
  return constants.weights;
}

ir::Function apply(const Model& model, std::vector<Value> parameters, StandIns weights,
                   const std::vector<Value>& inputs) {
  const Model::State& state = model.state();
  if (state.source) {
    for (std::size_t i = 0; i < inputs.size(); ++i) weights[state.inputs[i].name] = inputs[i];
    return import_onto(*state.source, parameters, std::move(weights));
  }
  const ir::Function& f = state.unfolded ? *state.unfolded : state.function();
  std::vector<Value> arguments = inputs.empty() ? f.parameters() : inputs;
  if (inputs.empty()) parameters = joined(parameters, arguments);
  std::vector<Weight> replaced;
  for (const Weight& weight : weights_of(model)) {
    auto entry = weights.extract(weight.name);
    if (entry.empty()) continue;
    replaced.push_back(weight);
    arguments.push_back(std::move(entry.mapped()));
  }
  ir::Effects effects;
  std::vector<Value> results =
      rewrite::instantiate(WeightLifter(replaced).lift(f), arguments, effects);
  return {std::move(parameters), std::move(results), std::move(effects)};
}

plait_file::Contents contents_of(const Model& model) {
  return exact_contents_of(model.state().source ? unmerged(model) : model);
}

plait_file::Contents exact_contents_of(const Model& model) {
  plait_file::Contents contents = {.function = model.state().function(),
                                   .inputs = model.inputs(),
                                   .outputs = model.outputs(),
                                   .weights = weights_of(model),
                                   .parameter_count = model.parameter_count(),
                                   .metadata = model.metadata()};
  contents.unfolded = unfolded_of(model, contents.weights);
  return contents;
}

Model changed(const Model& model, const std::function<Model(const ir::Function&)>& change) {
  plait_file::Contents contents = contents_of(model);
  Model::State state = change(contents.function).state();
  if (contents.unfolded) state.unfolded = change(*contents.unfolded).state().function();
  state.weights = std::move(contents.weights);
  state.parameter_count = contents.parameter_count;
  state.metadata = std::move(contents.metadata);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace plait::driver
