#include "driver/weights/weight_uses.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "driver/model.hpp"
#include "ir/control/control.hpp"
#include "ops/attention.hpp"
#include "ops/layers/batch_statistics.hpp"

namespace plait::driver {
namespace {

using ir::Node;
using ir::Value;

bool is_binary(const Node& node, BinaryOp kind) {
  const auto* op = node.as<ir::Binary>();
  return op != nullptr && op->kind == kind;
}

bool is_scaling(const Node& node) {
  return is_binary(node, BinaryOp::mul) || is_binary(node, BinaryOp::div);
}

bool keeps_elements(const Node& node) {
  return is_view(node.op()) || node.as<ir::Cast>() != nullptr;
}

bool acts_on_each_element(const Node& node) {
  return is_view(node.op()) || is_elementwise(node.op());
}

/// A softmax, or the exponential of one that is written out.
bool is_softmax(const Node& node) {
  const auto* op = node.as<ir::Unary>();
  return name_of(node.op()) == "softmax" || (op != nullptr && op->kind == UnaryOp::exp);
}

/// Its first two operands are the queries and the keys.
bool is_attention(const Node& node) {
  return node.as<ir::Attention>() != nullptr ||
         (name_of(node.op()) == ops::attention_kind && node.operands().size() >= 2);
}

/// The first nodes for which `is_goal` holds on the ways from `start` through elementwise ops and
/// views. `neighbours` gives a node's operands, or its consumers.
template <class Neighbours, class Goal>
std::vector<const Node*> search_elementwise(const Node& start, Neighbours neighbours,
                                            Goal is_goal) {
  std::vector<const Node*> found;
  std::unordered_set<const Node*> seen;
  for (std::vector pending = neighbours(start); !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (is_goal(*node)) {
      found.push_back(node);
    } else if (acts_on_each_element(*node)) {
      std::ranges::copy(neighbours(*node), std::back_inserter(pending));
    }
  }
  return found;
}

class UseFinder {
 public:
  explicit UseFinder(const std::vector<Weight>& weights)
      : uses(weights.size()), weights_(weights), index_(weights) {}

  void visit(const ir::Function& f, const Node* holder = nullptr) {
    for (std::size_t i = 0; i < f.parameters().size(); ++i) {
      const bool is_captured = holder != nullptr && i >= ir::first_captured_parameter(*holder);
      facts_[f.parameters()[i].node.get()] =
          is_captured ? fact_of(ir::operand_for(*holder, i)) : Fact{.is_activation = true};
    }
    for (const ir::NodePtr& node : f.nodes()) {
      if (node->as<ir::Parameter>() != nullptr) continue;
      facts_[node.get()] = deduce(*node);
      add_reads(*node, holder != nullptr);
      if (!is_control_flow(node->op())) continue;
      for (const auto& [name, region] : regions_of(node->op())) visit(*region, node.get());
    }
    find_attention_scales(f);
    find_terms_of_softmaxes(f);
  }

  std::vector<WeightUses> uses;

 private:
  /// Weights of one element, each with the node that has read it.
  using Scales = std::set<std::pair<std::size_t, const Node*>>;

  struct Fact {
    /// Whether the value depends on the model's inputs.
    bool is_activation = false;
    /// If not: the weights from which it is made, element by element. With each, the node that has
    /// read it; null for the weight itself.
    std::map<std::size_t, const Node*> weights = {};
    /// Whether it is the product of two activations, or made from one element by element.
    bool has_scores = false;
    /// Those by which all of it has been multiplied or divided.
    Scales scales = {};
  };

  [[nodiscard]] const Fact& fact_of(const Value& x) const { return facts_.at(x.node.get()); }

  [[nodiscard]] Fact deduce(const Node& node) const {
    if (const auto* op = node.as<ir::Constant>()) {
      const std::optional<std::size_t> weight = index_.find(node.origin().label, op->value);
      return weight ? Fact{.weights = {{*weight, nullptr}}} : Fact{};
    }
    Fact fact = {.is_activation = is_control_flow(node.op())};
    for (const Value& operand : node.operands()) {
      const Fact& given = fact_of(operand);
      fact.is_activation |= given.is_activation;
      if (!acts_on_each_element(node)) continue;
      fact.has_scores |= given.has_scores;
      for (const auto& [weight, reader] : given.weights) {
        fact.weights.emplace(weight, reader != nullptr ? reader : &node);
      }
    }
    if (fact.is_activation) fact.weights.clear();
    fact.has_scores |= is_score_product(node);
    fact.scales = scales_of(node);
    return fact;
  }

  /// A scale lasts through a bias, a rotary embedding and a concatenation. That of one term of a
  /// sum, such as a residual branch's gate, is no scale of the sum.
  [[nodiscard]] Scales scales_of(const Node& node) const {
    const bool is_sum = is_binary(node, BinaryOp::add) || is_binary(node, BinaryOp::sub);
    const auto* unary = node.as<ir::Unary>();
    if (!is_sum && !is_scaling(node) && !keeps_elements(node) && node.as<ir::Concat>() == nullptr &&
        (unary == nullptr || unary->kind != UnaryOp::neg)) {
      return {};
    }
    Scales scales = applied_by(node);
    for (const Value& x : node.operands())
      scales.insert(fact_of(x).scales.begin(), fact_of(x).scales.end());
    for (const Value& x : node.operands()) {
      if (!is_sum || !fact_of(x).is_activation) continue;
      std::erase_if(scales, [&](const auto& scale) { return !fact_of(x).scales.contains(scale); });
    }
    return scales;
  }

  /// If `node` multiplies or divides by a constant of one element: the weights that it is made
  /// from.
  [[nodiscard]] Scales applied_by(const Node& node) const {
    Scales scales;
    for (const int side : {1, 0}) {
      if (!is_scaling(node) || !is_one_number(fact_of(node.operands()[side]))) continue;
      for (const auto& [weight, reader] : fact_of(node.operands()[side]).weights) {
        scales.emplace(weight, reader != nullptr ? reader : &node);
      }
      break;
    }
    return scales;
  }

  [[nodiscard]] bool is_one_number(const Fact& fact) const {
    return !fact.is_activation && std::ranges::all_of(fact.weights, [&](const auto& entry) {
      return weights_[entry.first].value.size() == 1;
    });
  }

  /// A product with a weight matrix has no batch axes, whereas learned queries have their heads.
  [[nodiscard]] bool is_score_product(const Node& node) const {
    const auto* op = node.as<ir::Contract>();
    const auto is_activation = [&](const Value& x) { return fact_of(x).is_activation; };
    return op != nullptr &&
           (!op->left_batch.empty() || std::ranges::all_of(node.operands(), is_activation));
  }

  void add_reads(const Node& node, bool is_nested) {
    for (std::size_t i = 0; i < node.operands().size(); ++i) {
      for (const auto& [weight, reader] : fact_of(node.operands()[i]).weights) {
        add_read(uses[weight], node, i, is_nested);
      }
    }
  }

  void add_read(WeightUses& own, const Node& node, std::size_t position, bool is_nested) const {
    const bool meets_data = facts_.at(&node).is_activation;
    if (!node.origin().label.empty()) own.readers.insert(node.origin().label);
    // Where two weights make a matrix, one may be the other's mask.
    const bool is_alone = fact_of(node.operands()[position]).weights.size() == 1;
    own.is_matrix |= is_alone && !acts_on_each_element(node) && !is_control_flow(node.op());
    own.is_subtracted |= position == 1 && is_binary(node, BinaryOp::sub);
    if (ops::as_batch_statistics(node) != nullptr && (position == 1 || position == 2)) {
      own.is_statistic = true;
      own.is_nested_statistic |= is_nested;
    }
    own.may_be_merged &=
        node.origin().location.file == nullptr && (meets_data || keeps_elements(node));
  }

  void find_terms_of_softmaxes(const ir::Function& f) {
    std::unordered_set<const Node*> terms;
    for (const ir::NodePtr& node : std::views::reverse(f.nodes())) {
      const bool is_term = terms.contains(node.get()) && acts_on_each_element(*node);
      const std::string_view name = name_of(node->op());
      if (!is_term && !is_softmax(*node) && name != "log_softmax" && !is_attention(*node)) continue;
      for (const Value& operand : node->operands()) {
        terms.insert(operand.node.get());
        for (const auto& [weight, reader] : fact_of(operand).weights) {
          uses[weight].reaches_softmax = true;
        }
      }
    }
  }

  /// An attention is a softmax between a product of activations and another product. A temperature
  /// before a final softmax has no product after it, and so is not taken for a scale.
  void find_attention_scales(const ir::Function& f) {
    std::unordered_map<const Node*, std::vector<const Node*>> consumers;
    for (const ir::NodePtr& node : f.nodes()) {
      for (const Value& x : node->operands()) consumers[x.node.get()].push_back(node.get());
    }
    const auto later = [&](const Node& node) { return consumers[&node]; };
    const auto is_product = [](const Node& node) { return node.as<ir::Contract>() != nullptr; };
    for (const ir::NodePtr& node : f.nodes()) {
      if (is_attention(*node)) add_scales_of_operands(*node);
      if (!is_softmax(*node) || search_elementwise(*node, later, is_product).empty()) continue;
      // On the way back, only the scores count: a factor of a position bias is learned.
      const auto earlier = [&](const Node& step) {
        std::vector<const Node*> next;
        for (const Value& operand : step.operands()) {
          if (fact_of(operand).has_scores) next.push_back(operand.node.get());
        }
        if (!next.empty()) add_scales(applied_by(step));
        return next;
      };
      for (const Node* product : search_elementwise(*node, earlier, is_product)) {
        add_scales_of_operands(*product);
      }
    }
  }

  /// The queries and the keys may be scaled before their product.
  void add_scales_of_operands(const Node& product) {
    for (const Value& x : ir::first_of(product.operands(), 2)) add_scales(fact_of(x).scales);
  }

  void add_scales(const Scales& scales) {
    for (const auto& [weight, reader] : scales) uses[weight].scalers.insert(reader->origin().label);
  }

  const std::vector<Weight>& weights_;
  WeightIndex index_;
  std::unordered_map<const Node*, Fact> facts_;
};

}  // namespace

std::vector<WeightUses> find_weight_uses(const Model& model, const std::vector<Weight>& weights) {
  const Model::State& state = model.state();
  UseFinder finder(weights);
  // A model without a single graph shows no uses.
  if (state.graph) finder.visit(state.unfolded ? *state.unfolded : state.function());
  return std::move(finder.uses);
}

}  // namespace plait::driver
