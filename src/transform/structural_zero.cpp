#include "transform/structural_zero.hpp"

#include <unordered_set>

#include "base/overloaded.hpp"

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
      [&](const Pad&) { return Operands(all); },
      [&](const Concat&) { return Operands(all); },
      [&](const Gather&) { return Operands({all[0]}); },
      [&](const Scatter&) { return Operands({all[0], all[2]}); },
      [&](const auto&) { return all_if(is_view(node.op())); },
  };
  return std::visit(rule, node.op());
}

}  // namespace

bool is_structural_zero(const Value& value) {
  const std::optional<std::vector<Value>> parameters = deciding_parameters(value);
  return parameters && parameters->empty();
}

std::optional<std::vector<Value>> deciding_parameters(const Value& value) {
  std::vector<Value> parameters;
  std::vector<Value> pending = {value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(next.node.get()).second) continue;
    if (next.node->as<Parameter>() != nullptr) {
      parameters.push_back(next);
      continue;
    }
    const std::optional<std::vector<Value>> operands = deciding_operands(*next.node);
    if (!operands) return std::nullopt;
    pending.insert(pending.end(), operands->begin(), operands->end());
  }
  return parameters;
}

}  // namespace plait::transform
