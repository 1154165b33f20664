#include "driver/weights/unmerge.hpp"

#include <algorithm>
#include <map>

#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/weight_uses.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/weights/unmerge.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {
namespace {

Model unmerged_onnx(const Model& model, const std::vector<Weight>& weights,
                    const std::vector<WeightUses>& uses) {
  const auto is_scale = [&](std::string_view initializer, std::string_view label) {
    const auto weight = std::ranges::find(weights, initializer, &Weight::name);
    return uses.at(weight - weights.begin()).scalers.contains(std::string(label));
  };
  Model::State state = model.state();
  state.source = onnx::unmerge_initializers(state.source.value(), is_scale);
  if (!state.source) return model;
  const Model edited(std::make_shared<const Model::State>(state));
  return state.graph ? reimport(edited, state.graph->parameters()) : edited;
}

/// Conversion unmerges the ONNX file, but the .plait files of earlier releases are still merged.
/// There, the nodes that have one label are one reader.
class ConstantSplitter {
 public:
  ConstantSplitter(const std::vector<Weight>& stored, const std::vector<WeightUses>& uses)
      : weights(stored), index_(stored), uses_(uses) {
    for (const Weight& weight : stored) names_.take(weight.name);
  }

  ir::Function split(const ir::Function& f) {
    return rewrite::rebuild_with_effects(
        f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& effects) {
          std::vector<ir::Value> operands = node->operands();
          for (ir::Value& x : operands) x = own_copy(x, node->origin().label);
          const ir::NodePtr copy = with_operands(node, std::move(operands));
          if (copy != node && !symbols_bound_by(*copy).empty()) effects.binders.push_back(copy);
          return results_of(copy);
        });
  }

  std::vector<Weight> weights;

 private:
  ir::Value own_copy(const ir::Value& x, const std::string& reader) {
    const auto* op = x.as<ir::Constant>();
    const auto stored =
        op == nullptr ? std::nullopt : index_.find(x.node->origin().label, op->value);
    if (!stored || !is_merged(*stored) || uses_[*stored].scalers.contains(reader)) return x;

    std::map<std::string, std::size_t>& copies = copies_[*stored];
    const bool is_heir = copies.empty() && uses_[*stored].scalers.empty();
    const auto [entry, is_new] = copies.emplace(reader, is_heir ? *stored : weights.size());
    if (entry->second == *stored) return x;
    if (is_new) {
      Weight& original = weights[*stored];
      original.uses = std::max(original.uses - 1, 1);
      const std::string role = original.name.substr(original.name.rfind('.') + 1);
      weights.push_back({names_.take(reader + "." + role), original.value.copy(), 1, true});
    }
    const ir::OriginScope scope({weights[entry->second].name});
    return ir::constant(weights[entry->second].value);
  }

  [[nodiscard]] bool is_merged(std::size_t position) const {
    const Weight& weight = weights[position];
    return weight.is_trainable && !weight.provenance && uses_[position].may_be_merged &&
           is_freshly_filled(weight.value);
  }

  WeightIndex index_;
  const std::vector<WeightUses>& uses_;
  UniqueNames names_;
  /// For each merged weight, the position of each reader's own.
  std::map<std::size_t, std::map<std::string, std::size_t>> copies_;
};

}  // namespace

Model unmerged(const Model& model) {
  // It was split before it got new values, however fresh those look.
  if (!model.state().roles.kept.empty()) return model;
  const std::vector<Weight> weights = weights_of(model);
  const auto may_be_merged = [](const Weight& weight) {
    return weight.uses > 1 && is_freshly_filled(weight.value);
  };
  if (std::ranges::none_of(weights, may_be_merged)) return model;
  const std::vector<WeightUses> uses = find_weight_uses(model, weights);
  if (model.state().source) return unmerged_onnx(model, weights, uses);

  Model::State state = model.state();
  ConstantSplitter splitter(weights, uses);
  if (state.unfolded) state.unfolded = splitter.split(*state.unfolded);
  state.graph = splitter.split(state.function());
  state.weights = std::move(splitter.weights);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace plait::driver
