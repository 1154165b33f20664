#include "transform/autodiff/linear.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "transform/autodiff/split.hpp"
#include "transform/flow.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// A running sum for each value of a graph.
class Sums {
 public:
  void add(const std::vector<Value>& primals, const Tangents& terms) {
    for (std::size_t i = 0; i < primals.size(); ++i) {
      if (!terms[i] || !is_float(primals[i].dtype())) continue;
      Tangent& sum = sums_[primals[i]];
      sum = plus(sum, with_shape(*terms[i], primals[i].shape()));
    }
  }

  [[nodiscard]] Tangents of(const std::vector<Value>& primals) const {
    Tangents found;
    for (const Value& primal : primals) {
      const auto sum = sums_.find(primal);
      found.push_back(sum == sums_.end() ? std::nullopt : sum->second);
    }
    return found;
  }

 private:
  std::unordered_map<Value, Tangent> sums_;
};

bool any(const Tangents& tangents) { return std::ranges::any_of(tangents, &Tangent::has_value); }

}  // namespace

Tangent plus(const Tangent& a, const Tangent& b) {
  if (a && b) return make(Binary{BinaryOp::add}, {*a, *b});
  return a ? a : b;
}

std::vector<Value> with_zeros(const Tangents& tangents, const std::vector<Value>& primals) {
  std::vector<Value> values;
  for (const Tangent& tangent : tangents) {
    values.push_back(tangent ? *tangent : zeros(primals[values.size()].type()));
  }
  return values;
}

Tangents stand_ins(const Tangents& tangents) {
  Tangents parameters = tangents;
  for (Tangent& tangent : parameters) {
    if (tangent) tangent = parameter("", tangent->type());
  }
  return parameters;
}

std::vector<Value> present(const Tangents& tangents) {
  std::vector<Value> values;
  for (const Tangent& tangent : tangents) {
    if (tangent) values.push_back(*tangent);
  }
  return values;
}

Mask presence(const Tangents& tangents) { return mask_of(tangents, &Tangent::has_value); }

Tangents substituted(Tangents results, const std::vector<Value>& parameters,
                     const std::vector<Value>& arguments) {
  const std::vector<Value> copies = inline_call(Function(parameters, present(results)), arguments);
  auto copy = copies.begin();
  for (Tangent& result : results) {
    if (result) result = *copy++;
  }
  return results;
}

Dual tangents_of(const Function& f, const Values& inputs, const Tangents& seeds, const Mask& wanted,
                 Purpose purpose) {
  const std::unordered_set<Value> matters = wanted_values(f, wanted);
  const auto is_wanted = [&](const Value& x) { return matters.contains(x); };
  StandIns primals;
  Sums tangents;
  tangents.add(inputs, seeds);
  for (const NodePtr& original : f.nodes()) {
    const Values results = results_of(original);
    const NodePtr node = primals.updated(original);
    const Perturbed at = {node, tangents.of(original->operands()), mask_of(results, is_wanted),
                          purpose};
    if (!any(at.tangents) || !has_mark(at.wanted)) {
      primals.set(results, results_of(node));
      continue;
    }
    const OriginScope scope(node->origin());
    const Dual dual = jvp_rule(at);
    primals.set(results, dual.results);
    tangents.add(results, dual.tangents);
  }
  return {primals.of(f.results()), scattered(wanted, tangents.of(marked(f.results(), wanted))),
          primals.updated(f.effects())};
}

std::unordered_set<const Node*> linear_nodes(const Function& graph,
                                             const std::vector<Value>& inputs) {
  std::unordered_set<const Node*> linear;
  for (const Value& input : inputs) linear.insert(input.node.get());
  const auto is_linear = [&](const Value& x) { return linear.contains(x.node.get()); };
  for (const NodePtr& node : graph.nodes()) {
    if (std::ranges::any_of(node->operands(), is_linear)) linear.insert(node.get());
  }
  return linear;
}

Tangents transpose(const std::vector<Value>& outputs, const std::vector<Value>& inputs,
                   const Tangents& seeds) {
  const Function graph({}, outputs);
  const std::unordered_set<const Node*> linear = linear_nodes(graph, inputs);
  Sums cotangents;
  cotangents.add(outputs, seeds);
  for (const NodePtr& node : graph.nodes() | std::views::reverse) {
    if (!linear.contains(node.get()) || node->operands().empty()) continue;
    const Tangents incoming = cotangents.of(results_of(node));
    if (!any(incoming)) continue;
    std::vector<bool> is_linear;
    for (const Value& x : node->operands()) is_linear.push_back(linear.contains(x.node.get()));
    const OriginScope scope(node->origin());
    cotangents.add(node->operands(), transpose_rule(*node, is_linear, incoming));
  }
  return cotangents.of(inputs);
}

Tangents transpose_call(const Function& region, const Tangents& arguments, const Tangents& seeds) {
  const std::vector<Value>& parameters = region.parameters();
  std::vector<Value> inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]) inputs.push_back(parameters[i]);
  }
  const Tangents inner_seeds = stand_ins(seeds);
  const Tangents found =
      substituted(transpose(split(region, inputs).results(), inputs, inner_seeds),
                  joined(parameters, present(inner_seeds)),
                  joined(with_zeros(arguments, parameters), present(seeds)));
  Tangents cotangents;
  auto next = found.begin();
  for (const Tangent& argument : arguments) cotangents.push_back(argument ? std::nullopt : *next++);
  return cotangents;
}

}  // namespace plait::transform
