#include "optimize/quantized/pack_factors.hpp"

#include <numeric>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_bytes.hpp"
#include "optimize/weights/repetition.hpp"
#include "target/tile.hpp"

namespace plait::optimize {
namespace {

using ir::Factors;
using ir::Value;
using sym::Expr;

/// With fewer weights for each scale, the scales would take more room than the codes save.
constexpr std::int64_t least_scale_block = 8;

/// The product by `weights`, in the place of the right operand. Their scale and their zero point
/// are the same along the last axis of the depth.
Value product_by_codes(Factors factors, Dequantized weights, bool are_nibbles,
                       const Target& target) {
  factors.right = weights.codes;
  const ir::PanelLayout layout = layout_for(factors, target);
  are_nibbles =
      are_nibbles && weights.scale && mod(weights.codes.shape()[layout.depth.back()], 2) == 0;
  std::vector<Value> tables;
  if (weights.scale) tables.push_back(*weights.scale);
  if (weights.zero) tables.push_back(*weights.zero);
  if (are_nibbles && weights.codes.dtype() == DType::i8) {
    weights.codes = bitcast(weights.codes + like(weights.codes, 8), DType::u8);
    if (!weights.zero) tables.push_back(ir::zeros(tables[0].type()));
    tables[1] = tables[1] + like(tables[1], 8);
  }
  const auto form = are_nibbles ? ir::PanelForm::nibbles : ir::PanelForm::plain;
  factors.right = through_narrow_panels(weights.codes, tables, layout, form);
  return factors.product();
}

/// The positions of `axis` that share a scale and a zero point.
std::int64_t scale_block(const Dequantized& weights, int axis) {
  const auto block_of = [&](const std::optional<Value>& x) {
    return x ? repetition_of(*x)[axis] : all_along;
  };
  return std::gcd(block_of(weights.scale), block_of(weights.zero));
}

/// `weights`, with only the first scale and zero point of each block of `size` along `axis`.
Dequantized with_tables(const Dequantized& weights, int axis, const Expr& size) {
  const Expr blocks = ceil_div(weights.codes.shape()[axis], size);
  Dequantized sampled =
      weights.map([&](const Value& x) { return slice(x, axis, 0, blocks, size); });
  sampled.codes = weights.codes;
  return sampled;
}

/// Cuts the depth of a contraction into [blocks, block size], so that each block has one scale.
std::optional<Value> product_by_blocks(const Factors& factors, const Dequantized& given,
                                       bool are_nibbles, const Target& target) {
  const auto arranged = [&](const Value& x) {
    return Factors{factors.op, factors.left, x}.with_depth_last();
  };
  const Dequantized weights = given.map([&](const Value& x) { return arranged(x).right; });
  const int axis = weights.codes.rank() - 1;
  const std::int64_t size = scale_block(weights, axis);
  if (size < least_scale_block) return std::nullopt;

  Factors blocked = arranged(given.codes).with_depth_multiple_of(size);
  const Expr blocks = floor_div(blocked.right.shape().back(), size);
  const auto split = [&](const Value& x) {
    const ir::Shape kept = ir::first_of(x.shape(), x.rank() - 1);
    return reshape(x, ir::joined(kept, {blocks, floor_div(x.shape().back(), blocks)}));
  };
  Dequantized tables = with_tables(weights, axis, size);
  tables.codes = blocked.right;
  auto& op = std::get<ir::Contract>(blocked.op);
  op.left_sum.push_back(blocked.left.rank());
  op.right_sum.push_back(blocked.right.rank());
  blocked.left = split(blocked.left);
  return product_by_codes(blocked, tables.map(split), are_nibbles, target);
}

std::optional<Value> product_by_narrow_weights(const Factors& factors, const Target& target) {
  std::optional<Dequantized> weights = as_dequantized(factors.right);
  const ir::AxisList depth = factors.depth_axes();
  if (!weights || depth.empty() || factors.right.type().elements() == 0) return std::nullopt;
  const bool are_nibbles = has_4_bits(weights->codes);
  if (!weights->scale && !weights->zero) return product_by_codes(factors, *weights, false, target);
  const Value scale =
      weights->scale.value_or(broadcast_to(like(factors.right, 1), factors.right.shape()));
  weights->scale = scale;

  // It is cheaper to scale a column's sum than each of its weights.
  const std::optional<Value> column_scales = for_each_column(factors, scale);
  if (column_scales && !weights->zero && !are_nibbles && is_known_finite(scale)) {
    return product_by_codes(factors, {weights->codes}, false, target) * *column_scales;
  }
  const Expr& extent = factors.right.shape()[depth.back()];
  if (scale_block(*weights, depth.back()) == all_along && extent.offset() >= least_scale_block) {
    return product_by_codes(factors, with_tables(*weights, depth.back(), extent), are_nibbles,
                            target);
  }
  if (!std::holds_alternative<ir::Contract>(factors.op)) return std::nullopt;
  return product_by_blocks(factors, *weights, are_nibbles, target);
}

}  // namespace

ir::PanelLayout layout_for(const Factors& factors, const Target& target) {
  const Value& right = factors.right;
  const auto width_for = [&](const Expr& columns) {
    return panel_width(target, right.dtype(), columns.constant());
  };
  if (const auto* op = std::get_if<ir::Contract>(&factors.op)) {
    const Expr columns = product(ir::pick(right.shape(), op->right_rest(right.rank())));
    return {op->right_batch, op->right_sum, width_for(columns)};
  }
  const std::int64_t groups = std::get<ir::Conv>(factors.op).groups;
  return {{}, factors.depth_axes(), width_for(floor_div(right.shape().back(), groups)), groups};
}

Value packed_product(const Factors& factors, bool is_stored, const Target& target) {
  Factors padded = factors.with_padding_filled(like(factors.left, 0));
  if (has_8_bits(padded.right)) return packed_product_of_bytes(padded, is_stored, target);
  if (is_stored) {
    if (const std::optional<Value> y = product_by_narrow_weights(padded, target)) return *y;
  }
  padded.right = through_panels(padded.right, layout_for(padded, target));
  return padded.product();
}

}  // namespace plait::optimize
