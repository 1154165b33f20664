#include "schedule/cpu/window/totals.hpp"

#include "ir/packed/planes.hpp"
#include "ir/windows.hpp"

namespace plait::schedule::cpu {
namespace {

/// How many NaNs of one sign there are, given the bits of a float as an integer.
Register count_nans(loop::Builder& builder, Register bits) {
  const int fraction_bits = bits.dtype == DType::i32 ? 23 : 52;
  return builder.literal(Scalar::from_integer(bits.dtype, (std::int64_t{1} << fraction_bits) - 1));
}

/// Reverses the order of the negative numbers. It is its own inverse.
Register flip_negatives(loop::Builder& builder, Register bits) {
  const auto sign_place = static_cast<double>(8 * byte_size(bits.dtype) - 1);
  const Register signs =
      builder.binary(BinaryOp::shift_right, bits, builder.literal(bits, sign_place));
  const Register all_but_sign = builder.literal(traits(bits.dtype).highest);
  return builder.binary(BinaryOp::bit_xor, bits,
                        builder.binary(BinaryOp::bit_and, signs, all_but_sign));
}

}  // namespace

TotalForm TotalForm::of(const ir::Node& node) {
  const auto* pool = node.as<ir::Pool>();
  const BinaryOp op = pool != nullptr ? pool->kind : BinaryOp::add;
  return {op, ir::total_dtype(op, *window_of(node.op()), node.types().front().dtype)};
}

DType TotalForm::dtype() const {
  if (op != BinaryOp::max || !is_float(numbers)) return numbers;
  return numbers == DType::f32 ? DType::i32 : DType::i64;
}

Register TotalForm::term(loop::Builder& builder, Register element) const {
  const Register number = builder.cast(element, numbers);
  if (dtype() == numbers) return number;
  // The negative NaNs wrap round to the top, and minus infinity becomes the least integer.
  const Register ordered = flip_negatives(builder, builder.bitcast(number, dtype()));
  return builder.binary(BinaryOp::sub, ordered, count_nans(builder, ordered));
}

Register TotalForm::result(loop::Builder& builder, Register total, DType wanted) const {
  if (dtype() != numbers) {
    const Register ordered = builder.binary(BinaryOp::add, total, count_nans(builder, total));
    total = builder.bitcast(flip_negatives(builder, ordered), numbers);
  }
  return builder.cast(total, wanted);
}

std::int64_t even_part(const sym::Expr& extent, std::int64_t most) {
  if (!extent.constant()) return most;
  const sym::Expr count = max(extent, 1);
  return ceil_div(count, ceil_div(count, most)).offset();
}

}  // namespace plait::schedule::cpu
