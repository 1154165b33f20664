#include "optimize/quantized/pack_factors.hpp"

#include "ir/build.hpp"
#include "ir/packed/winograd.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_bytes.hpp"
#include "optimize/quantized/pack_quantized.hpp"
#include "optimize/quantized/pack_rounded.hpp"
#include "optimize/quantized/round_weight_gradients.hpp"
#include "target/tile.hpp"

namespace plait::optimize {
namespace {

using ir::Factors;
using ir::Value;
using sym::Expr;

/// Cycles to move one element across the lanes of vectors.
constexpr double cost_of_a_transposed_element = 0.5;
/// With so many rows, rounding a weight again in each call costs a few percent.
constexpr std::int64_t least_rows_to_round_in_call = 512;
/// With fewer, to widen and round narrow weights would cost more than i16 saves.
constexpr std::int64_t least_rows_to_widen_in_call = 128;

std::optional<SplitPanels> split_for(const Factors& given, bool is_stored, const Target& target) {
  if (!is_float(given.right.dtype()) || given.depth_axes().empty() ||
      is_winograd_points(given.left)) {
    return std::nullopt;
  }
  const Factors factors = given.with_depth_last();
  const ir::Shape depth = ir::pick(factors.right.shape(), factors.depth_axes());
  const std::optional<std::int64_t> columns = factors.columns().constant();
  if (!columns || !depth.back().constant()) return std::nullopt;
  const std::int64_t own_elements = likely(factors.elements_for_a_row());
  const bool is_copied_anyway = factors.left.as<ir::Pad>() != nullptr;
  double moved =
      is_transposed(factors.left) && !is_copied_anyway ? static_cast<double>(own_elements) : 0;
  if (!is_stored) {
    moved += 2 * likely_count(product(depth) * *columns) /
             static_cast<double>(std::max<std::int64_t>(likely(factors.rows()), 1));
  }
  const Expr segments = product(ir::first_of(depth, depth.size() - 1));
  return choose_split(target, factors.right.dtype(),
                      {*columns, likely(segments), depth.back().offset(), own_elements,
                       moved * cost_of_a_transposed_element});
}

/// With `stored` in the panels, in the place of the right operand.
Value product_by_panels(Factors factors, const Value& stored, bool is_stored,
                        const Target& target) {
  const DType dtype = factors.right.dtype();
  if (const std::optional<SplitPanels> panels = split_for(factors, is_stored, target)) {
    Factors split =
        Factors{factors.op, factors.left, stored}.with_depth_last().with_depth_multiple_of(
            panels->split);
    ir::PanelLayout layout = layout_for(split, target);
    layout.width = panels->width;
    split.right = through_interleaved_panels(split.right, dtype, layout, panels->split);
    return split.product();
  }
  factors.right = through_panels(stored, dtype, layout_for(factors, target));
  return factors.product();
}

/// In i16, where that is allowed and faster. A right operand of bytes is smaller as it is.
Value product_of_floats(const Factors& factors, const Value& right, bool is_stored,
                        const Arithmetic& arithmetic) {
  const Target& target = arithmetic.target;
  const bool has_idle_lanes = prove_less_equal(2 * factors.columns(), target.lanes(DType::f32));
  if (arithmetic.fast && !has_8_bits(right) &&
      !(has_idle_lanes && splits_columns(factors, is_stored, target))) {
    const std::optional<Value> y = !is_stored && sums_over_pixels(factors)
                                       ? weight_gradient_in_i16(factors, arithmetic)
                                       : product_in_i16(factors, is_stored, arithmetic);
    if (y) return *y;
  }
  return product_by_panels(factors, right, is_stored, target);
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
    return product_by_panels(factors, weights->codes, true, arithmetic.target) *
           cast(*scales, DType::f32);
  }
  return product_by_quantized(factors, *weights, arithmetic.target);
}

/// A frozen weight has a copy for the forward pass, and another for the backward one. To round each
/// just before its product spares that memory, and leaves quantized weights narrow.
std::optional<Value> product_by_frozen_weights(const Factors& factors,
                                               const Arithmetic& arithmetic) {
  const std::optional<Dequantized> narrow = as_dequantized(factors.right);
  if (is_winograd_points(factors.left) || factors.depth_axes().empty() ||
      factors.right.type().elements() == 0 ||
      likely(factors.rows()) <
          (narrow ? least_rows_to_widen_in_call : least_rows_to_round_in_call)) {
    return std::nullopt;
  }
  // The 8-bit activations that a file may ask for are faster still.
  if (narrow && narrow->format != nullptr) {
    if (const std::optional<Value> y = product_by_rounding(factors, *narrow, arithmetic)) return y;
  }
  return product_in_i16(factors, false, arithmetic);
}

}  // namespace

ir::PanelLayout layout_for(const Factors& factors, const Target& target) {
  const int width = panel_width(target, factors.right.dtype(), factors.columns().constant());
  if (const auto* op = std::get_if<ir::Contract>(&factors.op)) {
    return {op->right_batch, op->right_sum, width};
  }
  return {{}, factors.depth_axes(), width, std::get<ir::Conv>(factors.op).groups};
}

bool splits_columns(const Factors& factors, bool is_stored, const Target& target) {
  return split_for(factors, is_stored, target).has_value();
}

Value packed_product(const Factors& factors, bool is_stored, const Arithmetic& arithmetic) {
  const Factors padded = factors.with_padding_filled(like(factors.left, 0));
  if (has_8_bits(padded.right))
    return packed_product_of_bytes(padded, is_stored, arithmetic.target);
  if (is_stored && arithmetic.fast && arithmetic.is_training) {
    if (const std::optional<Value> y = product_by_frozen_weights(padded, arithmetic)) return *y;
  }
  if (is_stored) {
    if (const std::optional<Value> y = product_by_narrow_weights(padded, arithmetic)) return *y;
  }
  return product_of_floats(padded, padded.right, is_stored, arithmetic);
}

}  // namespace plait::optimize
