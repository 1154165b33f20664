// Ops on weights that are quantized in blocks. Each builds an `ir::Dequantize`, and a product or a
// gather of that.

#include <algorithm>

#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

/// As i32 it is a weight, like the groups that it follows from, and so stays out of the code.
using Order = std::vector<std::int32_t>;

/// The positions of K, sorted by their `groups`. Absent unless those are known, and each but the
/// last is a whole block, as GPTQ's reordering by activations leaves them.
std::optional<Order> order_of_blocks(const Value& groups, std::int64_t k, std::int64_t block) {
  const auto* known = groups.as<ir::Constant>();
  if (known == nullptr || known->value.size() < k || !is_integer(groups.dtype()))
    return std::nullopt;
  Order order(k);
  Integers filled((k - 1) / block + 1);
  for (std::int64_t i = 0; i < k; ++i) {
    const std::int64_t group = element(known->value, i).to_integer();
    if (group < 0 || group >= std::ssize(filled)) return std::nullopt;
    const std::int64_t place = group * block + filled[group]++;
    if (filled[group] > block || place >= k) return std::nullopt;
    order[place] = static_cast<std::int32_t>(i);
  }
  return order;
}

/// `groups` says which block each position of K belongs to. Gives operands that mean the same
/// without it, and fits `op` and the activations to them.
Values without_groups(const Value& groups, Values operands, ir::Dequantize& op,
                      Value& activations) {
  require_rank(groups, 1, 1);
  if (const std::optional<Order> order = order_of_blocks(groups, op.length.offset(), op.block)) {
    if (std::ranges::is_sorted(*order)) return operands;
    const Value positions = list_constant(*order);
    const ir::WeightFormat& format = format_of(op);
    activations = take(activations, positions, activations.rank() - 1);
    operands[0] =
        pack_codes(take(unpack_codes(operands[0], format, op.length), positions, 1), format);
    return operands;
  }
  op.block = 1;
  for (std::size_t i = 1; i < operands.size(); ++i) {
    operands[i] = take(operands[i], slice(groups, 0, 0, op.length), 1);
  }
  return operands;
}

Value matmul_n_bits(Call& call) {
  if (call.flag("weight_prepacked")) fail("weights that are packed for a GPU are not supported");
  const ir::WeightFormat& format = format_with_bits(call.integer("bits", 4));
  const Expr n = positive_attribute(call, "N");
  ir::Dequantize op = {.format = std::string(format.name),
                       .length = positive_attribute(call, "K"),
                       .axis = 1,
                       .block = positive_attribute(call, "block_size"),
                       .activation_bits = activation_bits(call)};
  const Expr blocks = ceil_div(op.length, op.block);
  const auto bytes_for = [&](const Expr& codes) {
    return ceil_div(codes, format.codes_per_byte());
  };
  const auto in_rows = [&](const Value& bytes, const Expr& codes) {
    return reshape(packed_codes(bytes), {n, bytes_for(codes)});
  };
  Values operands = {slice(in_rows(call.input(1), blocks * op.block), 1, 0, bytes_for(op.length)),
                     reshape(call.float_input(2), {n, blocks})};
  if (const std::optional<Value> zeros = call.optional_input(3)) {
    operands.push_back(is_float(zeros->dtype())
                           ? reshape(*zeros, {n, blocks})
                           : unpack_codes(in_rows(*zeros, blocks), format, blocks));
  }
  Value a = widen(call.float_input(0));
  require_rank(a, 1);
  call.require(Relation::equal, a.shape().back(), op.length, "the last axis of A and K");
  if (const std::optional<Value> groups = call.optional_input(4)) {
    operands = without_groups(*groups, operands, op, a);
  }
  Value y = matmul(a, move_axis(ir::make(op, operands), 1, 0));
  if (const auto bias = call.optional_input(5)) y = y + broadcast_to(widen(*bias), y.shape());
  return cast(y, call.input(0).dtype());
}

/// The table of a GatherBlockQuantized. Its codes are packed in u8, or are one of ONNX's 4-bit
/// types, whose zero point is 0 unless it is given.
Value block_quantized_table(Call& call) {
  const Value& data = call.input(0);
  require_rank(data, 1);
  const bool is_in_bytes = !ops::holds_nibbles(data);
  const ir::WeightFormat& stated = format_with_bits(call.integer("bits", 4));
  const ir::WeightFormat& format =
      is_in_bytes ? stated : format_with_bits(4, is_signed_integer(data.dtype()));
  const ir::Dequantize op = {
      .format = std::string(format.name),
      .length = data.shape().back() * (is_in_bytes ? format.codes_per_byte() : 1),
      .axis = settle_axis(call.integer("quantize_axis", 1), data.rank()),
      .block = positive_attribute(call, "block_size", 128)};
  const Value& scales = call.float_input(2);
  require_rank(scales, data.rank(), data.rank());
  const Expr& extent = op.axis + 1 == data.rank() ? op.length : data.shape()[op.axis];
  call.require(Relation::equal, scales.shape()[op.axis], ceil_div(extent, op.block),
               "the number of blocks");

  Values operands = {is_in_bytes ? packed_codes(data) : ops::nibbles_in_rows(data), scales};
  if (const std::optional<Value> zeros = call.optional_input(3)) {
    operands.push_back(
        is_in_bytes ? unpack_codes(packed_codes(*zeros), format, scales.shape().back()) : *zeros);
  } else if (!is_in_bytes && format.implied_zero_point != 0) {
    operands.push_back(reshape(like(data, 0), Shape(data.rank(), 1)));
  }
  return ir::make(op, operands);
}

/// By the op's definition, an index out of range gives zeros.
Value gather_block_quantized(Call& call) {
  const Value table = block_quantized_table(call);
  const int axis = settle_axis(call.integer("gather_axis", 0), table.rank());
  const Value indices = cast(call.input(1), DType::i64);
  const Value extent = ir::from_extent(table.shape()[axis]);
  const Value is_inside = (indices < extent) & ~(indices < -extent);
  const Value y = take(table, select(is_inside, indices, like(indices, 0)), axis);
  const Shape mask_shape = ir::joined(indices.shape(), Shape(table.rank() - axis - 1, 1));
  return cast(select(reshape(is_inside, mask_shape), y, like(y, 0)), call.input(2).dtype());
}

}  // namespace

OpRows block_weight_ops() {
  return {
      {"GatherBlockQuantized", gather_block_quantized, microsoft_domain},
      {"MatMulNBits", matmul_n_bits, microsoft_domain},
  };
}

}  // namespace plait::onnx
