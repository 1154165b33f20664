#include "optimize/attention/remark_on_attention.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.hpp"
#include "ir/decomposable/attention.hpp"
#include "ir/remarks.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

bool moves_or_maps_scores(const ir::Node& node) {
  return is_elementwise(node.op()) || is_view(node.op()) || node.as<ir::Pad>() != nullptr ||
         node.as<ir::Concat>() != nullptr;
}

bool is_contraction(const ir::Node& node) { return node.as<ir::Contract>() != nullptr; }

/// The values on a way back from `x` to a contraction, from that on. Empty if there is none.
std::vector<Value> way_from_contraction(const Value& x, std::unordered_set<Value>& seen) {
  constexpr std::size_t most_searched = 256;
  if (is_contraction(*x.node)) return {x};
  if (!moves_or_maps_scores(*x.node) || seen.size() > most_searched || !seen.insert(x).second) {
    return {};
  }
  for (const Value& operand : x.node->operands()) {
    const std::vector<Value> way = way_from_contraction(operand, seen);
    if (!way.empty()) return ir::joined(way, {x});
  }
  return {};
}

/// Where some values go, element by element.
struct Destinations {
  std::vector<const ir::Node*> steps;
  std::unordered_set<const ir::Node*> contractions;
  int reductions = 0;
  bool has_output = false;
};

/// It does not go on through `end`.
Destinations destinations_of(const Value& start, const ir::Node* end, const rewrite::Uses& uses,
                             const std::unordered_map<const ir::Node*, ir::NodePtr>& nodes) {
  Destinations found;
  std::unordered_set<const ir::Node*> seen = {end};
  for (std::vector pending = {start}; !pending.empty();) {
    const Value x = pending.back();
    pending.pop_back();
    for (const rewrite::Use& use : uses.of(x)) {
      found.has_output |= use.consumer == nullptr;
      if (use.consumer == nullptr || !seen.insert(use.consumer).second) continue;
      if (is_contraction(*use.consumer)) found.contractions.insert(use.consumer);
      if (use.consumer->as<ir::Reduce>() != nullptr) ++found.reductions;
      if (!moves_or_maps_scores(*use.consumer)) continue;
      found.steps.push_back(use.consumer);
      pending.push_back({nodes.at(use.consumer), 0});
    }
  }
  return found;
}

class UnfusedAttentionFinder {
 public:
  explicit UnfusedAttentionFinder(const ir::Function& f)
      : uses_(f), constants_(rewrite::constant_nodes(f)) {
    for (const ir::NodePtr& node : f.nodes()) nodes_.emplace(node.get(), node);
    for (const ir::NodePtr& node : f.nodes()) {
      const auto* unary = node->as<ir::Unary>();
      if (unary != nullptr && unary->kind == UnaryOp::exp) examine_exponentials({node, 0});
      if (node->as<ir::Attention>() != nullptr) examine_fused(*node, f);
    }
  }

 private:
  /// A front end builds the scores that it also has to give beside the op, with the same label.
  static void examine_fused(const ir::Node& attention, const ir::Function& f) {
    const std::string& label = attention.origin().label;
    const ir::Expr scores = product(ir::AttentionOperands::of(attention).scores_shape());
    const auto has_scores = [&](const ir::NodePtr& node) {
      return is_contraction(*node) && node->origin().label == label &&
             !node->as<ir::Contract>()->left_batch.empty() &&
             node->types().front().elements() == scores;
    };
    if (!label.empty() && std::ranges::any_of(f.nodes(), has_scores)) {
      remark(ir::SlowPath::attention_not_fused, attention,
             "its scores or weights are also an output");
    }
  }

  void examine_exponentials(const Value& terms) const {
    const auto is_sum = [](const rewrite::Use& use) {
      return use.consumer != nullptr && use.consumer->as<ir::Reduce>() != nullptr;
    };
    if (std::ranges::none_of(uses_.of(terms), is_sum)) return;
    std::unordered_set<Value> seen;
    const std::vector<Value> way = way_from_contraction(terms, seen);
    // A softmax of a product with a weight is a classifier's, or a router's.
    if (way.empty() || constants_.contains(way.front().operand(1).node.get())) return;
    const Destinations weights = destinations_of(terms, nullptr, uses_, nodes_);
    if (weights.contractions.size() != 1) return;
    const Destinations scores = destinations_of(way.front(), terms.node.get(), uses_, nodes_);
    remark(ir::SlowPath::attention_not_fused, *terms.node, reason_for(terms, scores, weights));
  }

  static std::string reason_for(const Value& terms, const Destinations& scores,
                                const Destinations& weights) {
    if (terms.dtype() == DType::f64) return "it computes in f64";
    if (weights.has_output) return "its weights are also an output";
    if (scores.has_output) return "its scores are also an output";
    if (weights.reductions > 1) return "its weights are also used elsewhere";
    if (scores.reductions > 1 || !scores.contractions.empty()) {
      return "its scores are also used elsewhere";
    }
    // The one step that a softmax has itself is the division by the sum.
    const auto is_arithmetic = [](const ir::Node* step) {
      return step->as<ir::Binary>() != nullptr || step->as<ir::Unary>() != nullptr;
    };
    if (std::ranges::count_if(weights.steps, is_arithmetic) > 1) {
      return "its weights change after the softmax, other than by dropout";
    }
    return "it is not a softmax over the last axis of one matrix product that another reads";
  }

  rewrite::Uses uses_;
  std::unordered_set<const ir::Node*> constants_;
  std::unordered_map<const ir::Node*, ir::NodePtr> nodes_;
};

}  // namespace

void remark_on_attention(const ir::Function& f) {
  if (!ir::wants_remarks()) return;
  rewrite::in_every_region(f, [&](const ir::Function& region) {
    const UnfusedAttentionFinder finder(region);
    return region;
  });
}

}  // namespace plait::optimize
