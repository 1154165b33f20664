#include "optimize/attention/share_attention_weights.hpp"

#include <unordered_set>

#include "ir/decomposable/attention.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/attention/raise_attention.hpp"

namespace plait::optimize {
namespace {

constexpr std::string_view sharing_rule = "share_attention_weights";

/// With more keys, stored weights outgrow the caches and a layer's other activations, and reading
/// them back takes as long as computing them does.
constexpr std::int64_t most_keys_of_shared_weights = 256;

/// Before the optimizer has run, only differentiation has raised what was written out.
bool comes_from_differentiation(const ir::Node& node) {
  const auto* op = node.as<ir::Attention>();
  return node.as<ir::AttentionBackward>() != nullptr || (op != nullptr && op->follows_ieee);
}

ir::Function share_in_one_region(const ir::Function& f, rewrite::Control& control) {
  std::unordered_set<const ir::Node*> shared;
  for (const ir::NodePtr& node : f.nodes()) {
    if (node->as<ir::AttentionBackward>() == nullptr) continue;
    const std::vector<ir::Value>& operands = node->operands();
    const ir::Node& forward = *operands[operands.size() - ir::AttentionResiduals::count].node;
    if (forward.as<ir::Attention>() == nullptr) continue;
    const ir::Expr keys = ir::AttentionOperands::of(forward).scores_shape().back();
    if (likely(keys) <= most_keys_of_shared_weights) shared.insert(&forward);
  }
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    if (!shared.contains(&original) || !control.allows(sharing_rule)) return results_of(node);
    control.record(sharing_rule, original);
    return ir::inline_call(*decomposition_of(*node), node->operands());
  });
}

}  // namespace

ir::Function share_attention_weights(const ir::Function& f, rewrite::Control& control) {
  control.introduce(sharing_rule);
  if (!any_node(f, comes_from_differentiation)) return f;
  // Differentiation works on a raised copy of each attention, which must first meet the original.
  return rewrite::in_every_region(
      merge_common_subexpressions(transform::raise_attention(f, control), control),
      [&](const ir::Function& region) { return share_in_one_region(region, control); });
}

}  // namespace plait::optimize
