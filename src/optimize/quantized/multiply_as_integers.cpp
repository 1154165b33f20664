#include "optimize/quantized/multiply_as_integers.hpp"

#include <limits>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "ir/weights/repetition.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

constexpr std::int64_t deepest_exact_product = std::numeric_limits<std::int32_t>::max() / 255 / 255;

struct Quantization {
  /// In the dtype of the codes.
  Value zero;
  Value scale;
};

/// The zero point and the scale of `x`, if `shrink` takes both.
std::optional<Quantization> quantization_of(
    const Dequantized& x, const std::function<std::optional<Value>(const Value&)>& shrink) {
  if (!has_8_bits(x.codes)) return std::nullopt;
  if (x.format == nullptr) return Quantization{like(x.codes, 0), ir::scalar(DType::f32, 1)};
  const bool is_shifted = x.tables.size() > 1;
  if (is_shifted &&
      (x.format->shift != ir::BlockShift::zero_point || x.tables[1].dtype() != x.codes.dtype())) {
    return std::nullopt;
  }
  const std::optional<Value> scale = shrink(x.tables[0]);
  const std::optional<Value> zero =
      is_shifted ? shrink(x.tables[1]) : like(x.codes, x.format->implied_zero_point);
  // Infinity would make NaN of each term whose code is the zero point, but not of their sum.
  if (!scale || !zero || !is_surely_finite(*scale)) return std::nullopt;
  return Quantization{*zero, cast(*scale, DType::f32)};
}

rewrite::Replacement as_integer_product(const rewrite::Match& match) {
  const Value& y = match.root();
  const std::optional<Dequantized> right = as_dequantized(y.operand(1));
  const std::optional<Dequantized> left = right ? as_dequantized(y.operand(0)) : std::nullopt;
  if (!left || !right) return std::nullopt;

  const ir::Factors codes = {y.node->op(), left->codes, right->codes};
  const ir::Expr depth = product(ir::pick(codes.right.shape(), codes.depth_axes()));
  if (!prove_less_equal(depth, deepest_exact_product)) return std::nullopt;
  const auto rows = quantization_of(*left, ir::repeated_element);
  const auto columns =
      quantization_of(*right, [&](const Value& x) { return for_each_column(codes, x); });
  if (!rows || !columns) return std::nullopt;
  const Value sums = centered_product(codes, rows->zero, columns->zero);
  return cast(sums, DType::f32) * (rows->scale * columns->scale);
}

}  // namespace

ir::Function multiply_as_integers(const ir::Function& f, rewrite::Control& control) {
  const rewrite::Pattern product = either(rewrite::op<ir::Contract>(), rewrite::op<ir::Conv>());
  return apply_once(f, {{"multiply_as_integers", product, as_integer_product}}, control);
}

}  // namespace plait::optimize
