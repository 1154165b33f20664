#include "optimize/quantized/pack_factors.hpp"

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_bytes.hpp"
#include "optimize/quantized/pack_quantized.hpp"
#include "optimize/quantized/pack_rounded.hpp"
#include "target/tile.hpp"

namespace plait::optimize {
namespace {

using ir::Factors;
using ir::Value;
using sym::Expr;

/// With `stored` in the panels, in the place of the right operand.
Value product_by_panels(Factors factors, const Value& stored, const Target& target) {
  factors.right = through_panels(stored, factors.right.dtype(), layout_for(factors, target));
  return factors.product();
}

/// In i16, where that is allowed and faster. A right operand of bytes is smaller as it is.
Value product_of_floats(const Factors& factors, const Value& right, bool is_stored,
                        const Arithmetic& arithmetic) {
  if (arithmetic.fast && !has_8_bits(right)) {
    if (const std::optional<Value> y = product_in_i16(factors, is_stored, arithmetic)) return *y;
  }
  return product_by_panels(factors, right, arithmetic.target);
}

/// The scale of each column, if that is all there is to the weights beside a cast of whole bytes.
std::optional<Value> column_scales(const Factors& factors, const Dequantized& weights) {
  if (weights.format->bits != 8 || weights.format->implied_zero_point != 0 ||
      weights.tables.size() != 1) {
    return std::nullopt;
  }
  const std::optional<Value> scales = for_each_column(factors, weights.tables.front());
  return scales && is_surely_finite(*scales) ? scales : std::nullopt;
}

std::optional<Value> product_by_narrow_weights(const Factors& factors,
                                               const Arithmetic& arithmetic) {
  const std::optional<Dequantized> weights = as_dequantized(factors.right);
  if (!weights || factors.depth_axes().empty() || factors.right.type().elements() == 0) {
    return std::nullopt;
  }
  if (weights->format == nullptr) {
    return product_of_floats(factors, weights->codes, true, arithmetic);
  }
  if (const std::optional<Value> y = product_by_rounding(factors, *weights, arithmetic)) return y;
  // A convolution uses each weight so often that its time matters more than their bytes.
  if (arithmetic.fast && std::holds_alternative<ir::Conv>(factors.op)) {
    if (const std::optional<Value> y = product_in_i16(factors, true, arithmetic)) return y;
  }
  // It is cheaper to scale a column's sum than each of its weights.
  if (const std::optional<Value> scales = column_scales(factors, *weights)) {
    return product_by_panels(factors, weights->codes, arithmetic.target) *
           cast(*scales, DType::f32);
  }
  return product_by_quantized(factors, *weights, arithmetic.target);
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

Value packed_product(const Factors& factors, bool is_stored, const Arithmetic& arithmetic) {
  const Factors padded = factors.with_padding_filled(like(factors.left, 0));
  if (has_8_bits(padded.right))
    return packed_product_of_bytes(padded, is_stored, arithmetic.target);
  if (is_stored) {
    if (const std::optional<Value> y = product_by_narrow_weights(padded, arithmetic)) return *y;
  }
  return product_of_floats(padded, padded.right, is_stored, arithmetic);
}

}  // namespace plait::optimize
