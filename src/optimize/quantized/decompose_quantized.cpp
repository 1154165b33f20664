#include "optimize/quantized/decompose_quantized.hpp"

#include "optimize/quantized/chosen_weights.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

ir::Function with_decompositions(const ir::Function& f, bool keeps_weights) {
  const auto dequantizes = [](const ir::Node& node) {
    return node.as<ir::Dequantize>() != nullptr;
  };
  if (!any_node(f, dequantizes)) return f;
  return rewrite::in_every_region(f, [&](const ir::Function& region) {
    const auto kept = keeps_weights ? weight_nodes(region) : std::unordered_set<const ir::Node*>();
    return rewrite::rebuild(region, [&](const ir::NodePtr& node, const ir::Node& original) {
      if (!dequantizes(*node) || kept.contains(&original)) return results_of(node);
      return node->as<ir::Dequantize>()->decompose(node->operands());
    });
  });
}

}  // namespace

ir::Function decompose_quantized_activations(const ir::Function& f) {
  return with_decompositions(f, /*keeps_weights=*/true);
}

ir::Function decompose_quantized(const ir::Function& f) {
  return with_decompositions(f, /*keeps_weights=*/false);
}

}  // namespace plait::optimize
