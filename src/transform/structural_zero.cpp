#include "transform/structural_zero.hpp"

#include <optional>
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
  std::vector<const Node*> pending = {value.node.get()};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const std::optional<std::vector<Value>> operands = deciding_operands(*pending.back());
    if (!operands) return false;
    pending.pop_back();
    for (const Value& operand : *operands) {
      if (seen.insert(operand.node.get()).second) pending.push_back(operand.node.get());
    }
  }
  return true;
}

}  // namespace plait::transform
