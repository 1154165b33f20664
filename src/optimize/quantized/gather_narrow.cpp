#include "optimize/quantized/gather_narrow.hpp"

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// The elementwise ops that one gather moves through, counted along every path. What lies before
/// them is stored whole.
constexpr int gather_reach = 32;

bool is_dequantized(const Value& table) {
  const bool is_converted = is_view(table.node->op()) || table.as<ir::Cast>() != nullptr;
  return is_converted ? is_dequantized(table.operand(0)) : table.as<ir::Dequantize>() != nullptr;
}

/// Whether `table` is made element by element from codes or from narrower numbers.
bool is_widened(const Value& table) {
  const Value* source = &table;
  bool is_unpacked = false;
  while (is_view(source->node->op()) || is_elementwise(source->node->op())) {
    const auto* op = source->as<ir::Binary>();
    is_unpacked = is_unpacked || (op != nullptr && op->kind == BinaryOp::shift_right);
    source = &source->operand(0);
  }
  if (source->as<ir::Dequantize>() != nullptr) return true;
  return is_stored(*source) && source->type().elements() != 1 &&
         (is_unpacked || byte_size(source->dtype()) < byte_size(table.dtype()));
}

/// `move(x)`, with the elementwise ops that lead to `x` done after the move. Each uses up one of
/// `reach`, as a formula that reads its terms twice has exponentially many paths.
Value moved_first(const Value& x, const std::function<Value(const Value&)>& move, int& reach) {
  if (is_view(x.node->op())) {
    const auto view_and_move = [&](const Value& y) { return move({with_operands(x.node, {y})}); };
    return moved_first(x.operand(0), view_and_move, reach);
  }
  if (const auto* op = x.as<ir::Dequantize>()) {
    int own_reach = gather_reach;
    return moved_first(op->decompose(x.node->operands()).front(), move, own_reach);
  }
  if (reach == 0 || !is_elementwise(x.node->op())) return move(x);
  --reach;
  std::vector<Value> operands = x.node->operands();
  for (Value& operand : operands) operand = moved_first(operand, move, reach);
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
  int reach = gather_reach;
  const Value moved = moved_first(root.operand(0), gather, reach);
  return checks_indices ? std::optional(moved) : std::nullopt;
}

}  // namespace

ir::Function gather_narrow(const ir::Function& f, rewrite::Control& control) {
  using namespace rewrite;
  const Pattern table = either(any().where(is_dequantized), constant().where(is_widened));
  const Pattern from_widened = op<ir::Gather>(table, any());
  return apply_once(f, {{"gather_narrow", from_widened, gathered_first}}, control);
}

}  // namespace plait::optimize
