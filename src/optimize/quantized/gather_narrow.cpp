#include "optimize/quantized/gather_narrow.hpp"

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// The nodes through which a gather moves at most. What lies before them is stored whole.
constexpr int gather_reach = 20;

std::int64_t likely_size(const Value& x) {
  return likely(x.type().elements()) * static_cast<std::int64_t>(byte_size(x.dtype()));
}

/// Whether `table` is quantized, or is made element by element from fewer bytes than it has.
bool is_widened(const Value& table) {
  const Value* whole = &table;
  while (is_view(whole->node->op())) whole = &whole->operand(0);
  const Value* source = whole;
  while (is_view(source->node->op()) || is_elementwise(source->node->op())) {
    source = &source->operand(0);
  }
  return source->as<ir::Dequantize>() != nullptr ||
         (is_stored(*source) && source->type().elements() != 1 &&
          likely_size(*source) < likely_size(*whole));
}

/// `move(x)`, with the elementwise ops that lead to `x` done after the move.
Value moved_first(const Value& x, const std::function<Value(const Value&)>& move, int reach) {
  if (reach > 0 && is_view(x.node->op())) {
    const auto view_and_move = [&](const Value& y) { return move({with_operands(x.node, {y})}); };
    return moved_first(x.operand(0), view_and_move, reach - 1);
  }
  if (const auto* op = x.as<ir::Dequantize>()) {
    return moved_first(op->decompose(x.node->operands()).front(), move, gather_reach);
  }
  if (reach == 0 || !is_elementwise(x.node->op())) return move(x);
  std::vector<Value> operands = x.node->operands();
  for (Value& operand : operands) operand = moved_first(operand, move, reach - 1);
  return ir::make(x.node->op(), operands);
}

rewrite::Replacement gathered_first(const rewrite::Match& match) {
  const Value& root = match.root();
  bool checks_indices = false;
  const auto gather = [&](const Value& table) {
    if (const auto same = ir::uniform_value(table)) return ir::full(root.shape(), *same);
    checks_indices = true;
    return ir::make(root.node->op(), {table, root.operand(1)});
  };
  const Value moved = moved_first(root.operand(0), gather, gather_reach);
  return checks_indices ? std::optional(moved) : std::nullopt;
}

}  // namespace

ir::Function gather_narrow(const ir::Function& f, rewrite::Control& control) {
  using namespace rewrite;
  const Pattern from_widened = op<ir::Gather>(any().where(is_widened), any());
  return apply_once(f, {{"gather_narrow", from_widened, gathered_first}}, control);
}

}  // namespace plait::optimize
