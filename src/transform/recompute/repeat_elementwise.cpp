#include "transform/recompute/repeat_elementwise.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "rewrite/rebuild.hpp"

namespace plait::transform {
namespace {

using ir::Value;

/// Enough for GELU, or for a norm's scale and shift. It ends a chain of residual sums.
constexpr int longest_repeated_formula = 24;
/// An operand with so many times fewer elements, such as a norm's mean, costs nothing to keep.
constexpr double least_broadcast = 8;

constexpr double least_saved_elements = 16 << 20;
/// The products' operations for each element that is computed again. One such element takes about
/// as long as 20 of them, so this bounds the cost at 2%.
constexpr double least_operations_per_element = 1000;

double largest_value(const ir::Expr& count) {
  constexpr std::int64_t largest_true_bound = std::int64_t{1} << 50;
  const std::int64_t bound = count.bounds().highest;
  return bound <= largest_true_bound ? static_cast<double>(bound) : likely_count(count);
}

double most_elements(const Value& x) { return largest_value(x.type().elements()); }

const Value& beneath_views(const Value& x) {
  return is_view(x.node->op()) ? beneath_views(x.operand(0)) : x;
}

class Residuals {
 public:
  Residuals(const ir::Function& f, const Value& loss) {
    const ir::Function forward({}, {loss}, {f.effects().binders});
    for (const ir::NodePtr& node : forward.nodes()) forward_.insert(node.get());
    for (const ir::NodePtr& node : f.nodes()) {
      if (is_forward(*node)) continue;
      for (const Value& x : node->operands()) {
        if (is_forward(*x.node)) read_.insert(beneath_views(x));
      }
    }
    for (const ir::NodePtr& node : forward.nodes()) note_formula({node, 0});
  }

  [[nodiscard]] bool is_forward(const ir::Node& node) const { return forward_.contains(&node); }
  [[nodiscard]] double saved_elements() const { return saved_elements_; }

  /// Whether the backward pass can compute `x` from what it keeps.
  [[nodiscard]] bool follows(const Value& x) const { return sizes_.contains(beneath_views(x)); }

 private:
  void note_formula(const Value& x) {
    if (!is_elementwise(x.node->op())) return;
    const double elements = most_elements(x);
    int size = 1;
    for (const Value& operand : x.node->operands()) {
      const Value& source = beneath_views(operand);
      if (const auto found = sizes_.find(source); found != sizes_.end()) {
        size += found->second;
      } else if (!read_.contains(source) && !source.node->operands().empty() &&
                 most_elements(source) * least_broadcast > elements) {
        return;
      }
    }
    if (size > longest_repeated_formula) return;
    sizes_.emplace(x, size);
    if (read_.contains(x)) saved_elements_ += elements;
  }

  std::unordered_set<const ir::Node*> forward_;
  /// The forward values that the backward pass reads.
  std::unordered_set<Value> read_;
  /// The ops in each formula.
  std::unordered_map<Value, int> sizes_;
  double saved_elements_ = 0;
};

double product_operations(const ir::Function& f) {
  double count = 0;
  for (const ir::NodePtr& node : f.nodes()) {
    if (node->as<ir::Contract>() == nullptr && node->as<ir::Conv>() == nullptr) continue;
    count += largest_value(operation_count(*node));
  }
  return count;
}

}  // namespace

ir::Function repeat_elementwise(const ir::Function& f, const Value& loss) {
  const Residuals residuals(f, loss);
  const double saved = residuals.saved_elements();
  if (saved < least_saved_elements ||
      product_operations(f) < saved * least_operations_per_element) {
    return f;
  }
  // The forward pass stays as it is, so its values stand for themselves.
  std::unordered_map<Value, Value> copies;
  const auto with_copies = [&](std::vector<Value> operands) {
    for (Value& x : operands) {
      if (const auto found = copies.find(x); found != copies.end()) x = found->second;
    }
    return operands;
  };
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    if (!residuals.is_forward(original)) {
      return results_of(with_operands(node, with_copies(node->operands())));
    }
    if (residuals.follows({node, 0})) {
      copies.emplace(Value{node, 0}, ir::make(node->op(), with_copies(node->operands())));
    }
    return results_of(node);
  });
}

}  // namespace plait::transform
