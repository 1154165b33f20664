#include "optimize/quantized/pack_bytes.hpp"

#include "ir/build.hpp"
#include "ir/packed/activation_limits.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/quantized/pack_factors.hpp"

namespace plait::optimize {
namespace {

using ir::Factors;
using ir::Value;

/// Whether few activations are likely to be over the limits of these weights. Only speed depends
/// on it.
bool has_few_large_pairs(const Value& weights, int width) {
  const Value* source = &weights;
  while (is_view(source->node->op())) source = &source->operand(0);
  return weights.dtype() == DType::i8 &&
         ask(*source, {ir::Question::Kind::has_few_large_pairs, width});
}

/// Whether filling the last axis of K up to whole groups adds less work than short sums save.
bool fills_its_groups(const Factors& factors) {
  const Factors arranged = factors.with_depth_last();
  const ir::Expr& depth = arranged.right.shape()[arranged.depth_axes().back()];
  return prove_less_equal(ceil_div(depth, ir::bytes_in_a_group) * ir::bytes_in_a_group * 4,
                          depth * 5);
}

/// The cast goes before any padding, where the kernel that computes `x` can do it.
Value cast_before_padding(const Value& x, DType dtype) {
  if (x.as<ir::Pad>() == nullptr) return cast(x, dtype);
  return {with_operands(x.node, {cast(x.operand(0), dtype), cast(x.operand(1), dtype)})};
}

/// The kernel reads the left operand as `stored`.
Value product_by_dots(const Factors& factors, DType stored, bool has_limits, const Target& target) {
  const auto count = static_cast<int>(byte_size(DType::i32) / byte_size(stored));
  Factors packed = Factors{factors.op, cast_before_padding(factors.left, stored), factors.right}
                       .with_depth_last()
                       .with_depth_multiple_of(has_limits ? ir::bytes_in_a_group : count);
  packed.left = ir::through_words(packed.left, factors.left.dtype());
  packed.right = through_interleaved_panels(packed.right, packed.right.dtype(),
                                            layout_for(packed, target), count, has_limits);
  return packed.product();
}

/// Gives `x` the 8-bit `dtype`, and returns the zero point with which it then means the same.
Value change_signedness(Value& x, DType dtype) {
  if (x.dtype() == dtype) return like(x, 0);
  Value top_bit = ir::scalar(dtype, dtype == DType::u8 ? 128 : -128);
  x = binary(BinaryOp::bit_xor, bitcast(x, dtype), top_bit);
  return top_bit;
}

}  // namespace

Value packed_product_of_bytes(Factors factors, bool is_stored, const Target& target) {
  const bool has_only_pairs = target.dot_product == DotProduct::pairs;
  const bool has_limits = has_only_pairs && is_stored && target.has_feature("avx2") &&
                          fills_its_groups(factors) &&
                          has_few_large_pairs(factors.right, layout_for(factors, target).width);
  if (has_only_pairs && !has_limits) return product_by_dots(factors, DType::i16, false, target);

  const DType left = target.dot_product == DotProduct::signed_bytes ? DType::i8 : DType::u8;
  const Value left_zero = change_signedness(factors.left, left);
  const Value right_zero = change_signedness(factors.right, DType::i8);
  return centered_product(factors, left_zero, right_zero, [&](const Factors& suited) {
    return product_by_dots(suited, left, has_limits, target);
  });
}

}  // namespace plait::optimize
