#include "transform/autodiff/structural_zero.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/overloaded.hpp"
#include "ir/composite.hpp"
#include "ir/control/control.hpp"

namespace plait::transform {
namespace {

using namespace ir;

bool is_all_zero(const Array& array) {
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (element(array, i).to_double() != 0) return false;
  }
  return true;
}

/// The operands whose being zero makes `node` zero; nothing if none can.
std::optional<std::vector<Value>> deciding_operands(const Node& node) {
  using Operands = std::optional<std::vector<Value>>;
  const std::vector<Value>& all = node.operands();
  const auto all_if = [&](bool holds) { return holds ? Operands(all) : std::nullopt; };
  const auto rule = Overloaded{
      [&](const Constant& op) { return all_if(is_all_zero(op.value)); },
      [&](const Unary& op) { return all_if(op.kind == UnaryOp::neg); },
      [&](const Binary& op) {
        return all_if(op.kind == BinaryOp::add || op.kind == BinaryOp::sub);
      },
      [&](const Reduce& op) { return all_if(op.kind == BinaryOp::add); },
      [&](const Cumulate& op) { return all_if(op.kind == BinaryOp::add); },
      [&](const Cast&) { return Operands(all); },
      [&](const Select&) { return Operands({all[1], all[2]}); },
      [&](const Composite& op) { return all_if(op.kind == missing_gradient_kind); },
      [&](const Pad&) { return Operands(all); },
      [&](const Concat&) { return Operands(all); },
      [&](const Gather&) { return Operands({all[0]}); },
      [&](const Scatter&) { return Operands({all[0], all[2]}); },
      [&](const auto&) { return all_if(is_view(node.op())); },
  };
  return std::visit(rule, node.op());
}

bool vanishes(Vanishing x) { return x.is_zero || x.is_missing; }

/// Of the sum of two values, or of a choice between them.
Vanishing combined(Vanishing a, Vanishing b) {
  return {a.is_zero && b.is_zero, vanishes(a) && vanishes(b) && (a.is_missing || b.is_missing)};
}

/// Whether `node` scales or clamps a missing gradient. A mere zero is no such thing: the product
/// of a cotangent and a gate that starts at zero is a gradient like any other.
bool stays_missing(const Node& node, const Vanishings& operands) {
  if (std::ranges::none_of(operands, &Vanishing::is_missing)) return false;
  if (const auto* op = node.as<Binary>()) {
    if (op->kind == BinaryOp::div) return operands[0].is_missing;
    return op->kind == BinaryOp::mul || op->kind == BinaryOp::max || op->kind == BinaryOp::min;
  }
  return node.as<Unary>() != nullptr || node.as<Contract>() != nullptr;
}

Vanishings vanishing_in_loop(const Node& node, Vanishings operands) {
  const Region body = regions_of(node.op()).front().second;
  while (true) {
    const Vanishings before = operands;
    Vanishings results = vanishing_results(*body, operands);
    for (int i = 0; i < carried_count(node.op()); ++i) {
      results[i] = operands[i] = combined(operands[i], results[i]);
    }
    if (operands == before) return results;
  }
}

Vanishings vanishing_in_regions(const Node& node, const Vanishings& operands) {
  if (const auto* op = node.as<Composite>()) {
    if (op->kind == missing_gradient_kind) return {{operands[0].is_zero, true}};
    const bool may_pass = std::ranges::any_of(operands, &Vanishing::is_missing);
    return may_pass ? vanishing_results(*op->body, operands) : Vanishings();
  }
  const auto* op = node.as<If>();
  if (op == nullptr) return vanishing_in_loop(node, operands);
  Vanishings results = vanishing_results(*op->then_branch, rest_of(operands, 1));
  std::ranges::transform(results, vanishing_results(*op->else_branch, rest_of(operands, 1)),
                         results.begin(), combined);
  return results;
}

/// What is known of the values of one function. Most have no entry.
class KnownToVanish {
 public:
  void set(const std::vector<Value>& values, const Vanishings& vanishings) {
    for (std::size_t i = 0; i < vanishings.size(); ++i) {
      if (vanishes(vanishings[i])) known_.emplace(values[i], vanishings[i]);
    }
  }

  [[nodiscard]] Vanishings of(const std::vector<Value>& values) const {
    Vanishings found(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (const auto entry = known_.find(values[i]); entry != known_.end())
        found[i] = entry->second;
    }
    return found;
  }

  void add(const NodePtr& node) {
    const Vanishings operands = of(node->operands());
    if (node->as<Composite>() != nullptr || is_control_flow(node->op())) {
      set(results_of(node), vanishing_in_regions(*node, operands));
    } else if (const std::optional<std::vector<Value>> deciding = deciding_operands(*node)) {
      Vanishing all = {.is_zero = true};
      for (const Vanishing operand : of(*deciding)) all = combined(all, operand);
      set({{node, 0}}, {all});
    } else if (stays_missing(*node, operands)) {
      set({{node, 0}}, {{.is_missing = true}});
    }
  }

 private:
  std::unordered_map<Value, Vanishing> known_;
};

}  // namespace

bool is_structural_zero(const Value& value) {
  std::vector<Value> pending = {value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(next.node.get()).second) continue;
    const std::optional<std::vector<Value>> operands = deciding_operands(*next.node);
    if (!operands) return false;
    pending.insert(pending.end(), operands->begin(), operands->end());
  }
  return true;
}

Value missing_gradient(const Value& x) {
  return composite(missing_gradient_kind, {x}, std::identity()).front();
}

Vanishings vanishing_results(const Function& f, const Vanishings& arguments) {
  KnownToVanish known;
  known.set(f.parameters(), arguments);
  for (const NodePtr& node : f.nodes()) known.add(node);
  return known.of(f.results());
}

}  // namespace plait::transform
