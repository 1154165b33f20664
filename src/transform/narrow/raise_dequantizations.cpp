#include "transform/narrow/raise_dequantizations.hpp"

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/packed/factors.hpp"
#include "ir/weights/facts.hpp"
#include "ir/weights/repetition.hpp"
#include "ops/quantization.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::transform {
namespace {

using ir::Value;

const Value& beneath_views(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op())) source = &source->operand(0);
  return *source;
}

/// Sets the axis and the block of `op` to those in which all `tables` repeat. Any further axis with
/// blocks keeps a table entry for each position.
void find_blocks(ir::Dequantize& op, const std::vector<Value>& tables) {
  const ir::Repetition blocks = common_repetition(tables);
  for (int axis = 0; axis < std::ssize(blocks); ++axis) {
    if (blocks[axis] <= op.block) continue;
    op.axis = axis;
    op.block = blocks[axis];
  }
}

/// `table` without its repetitions.
Value once_for_each_block(const ir::Dequantize& op, Value table) {
  const ir::Repetition blocks = repetition_of(table);
  const ir::Shape shape = table.shape();
  if (table.as<ir::Expand>() != nullptr) table = Value(table.operand(0));
  for (int axis = 0; axis < table.rank(); ++axis) {
    if (blocks[axis] == ir::all_along && prove_less(0, table.shape()[axis])) {
      table = slice(table, axis, 0, 1);
    } else if (axis == op.axis && op.block > 1) {
      table = slice(table, axis, 0, ceil_div(shape[axis], op.block), op.block);
    }
  }
  return table;
}

bool can_be_raised(const Value& y) {
  if (as_composite(y, "dequantize") == nullptr || y.node->operands().size() != 3) return false;
  const DType codes = y.operand(0).dtype();
  return (codes == DType::i8 || codes == DType::u8) && y.rank() > 0 &&
         widened(y.dtype()) == DType::f32;
}

/// `y` as that composite, if it is stored bytes that are cast and then multiplied by stored scales.
std::optional<Value> as_dequantization(const Value& y) {
  const auto* op = y.as<ir::Binary>();
  if (op == nullptr || op->kind != BinaryOp::mul || y.dtype() != DType::f32) return std::nullopt;
  for (const int side : {0, 1}) {
    const Value& wide = y.operand(side);
    const Value& scales = y.operand(1 - side);
    if (wide.as<ir::Cast>() == nullptr || scales.as<ir::Expand>() == nullptr) continue;
    const Value& codes = wide.operand(0);
    if (byte_size(codes.dtype()) == 1 && is_integer(codes.dtype()) && codes.rank() >= 2 &&
        is_stored(beneath_views(codes)) && is_stored(beneath_views(scales))) {
      return ops::dequantize(codes, scales, like(codes, 0), DType::f32);
    }
  }
  return std::nullopt;
}

Value raised(const Value& y) {
  const Value& codes = y.operand(0);
  const Value& zero = y.operand(2);
  const ir::WeightFormat& format = *ir::find_weight_format(
      ops::is_unpacked_nibbles(beneath_views(codes)) ? 4 : 8, is_signed_integer(codes.dtype()));
  const std::optional<Scalar> same = uniform_value(zero);
  const bool is_implied = same ? same->to_double() == format.implied_zero_point
                               : format.implied_zero_point == 0 && is_all_zeros(zero);

  std::vector<Value> tables = {y.operand(1)};
  if (!is_implied) tables.push_back(zero);
  ir::Dequantize op = {.format = std::string(format.name), .length = codes.shape().back()};
  find_blocks(op, tables);
  std::vector<Value> operands = {format.bits == 4 ? ops::nibbles_in_rows(codes) : codes};
  for (const Value& table : tables) {
    const bool is_zero_point = operands.size() == 2 && table.dtype() == codes.dtype();
    const Value entries = once_for_each_block(op, table);
    const bool stays = is_zero_point || widened(table.dtype()) == DType::f32;
    operands.push_back(stays ? entries : cast(entries, DType::f32));
  }
  return cast(ir::make(op, operands), y.dtype());
}

}  // namespace

ir::Function raise_dequantizations(const ir::Function& f) {
  const auto dequantizes = [](const ir::Node& node) {
    return name_of(node.op()) == "dequantize" ||
           (node.as<ir::Cast>() != nullptr && byte_size(node.operands()[0].dtype()) == 1 &&
            is_stored(beneath_views(node.operands()[0])));
  };
  if (!any_node(f, dequantizes)) return f;
  return rewrite::rebuild_deeply(
      f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& /*effects*/) {
        const Value y = as_dequantization({node, 0}).value_or(Value{node, 0});
        return can_be_raised(y) ? std::vector{raised(y)} : results_of(node);
      });
}

}  // namespace plait::transform
