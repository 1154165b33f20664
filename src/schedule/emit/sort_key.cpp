#include "schedule/emit/sort_key.hpp"

#include <limits>

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule {
namespace {

Register with_top_bit_flipped(loop::Builder& builder, Register x) {
  return builder.binary(BinaryOp::bit_xor, x, builder.literal(traits(x.dtype).lowest));
}

Register rising_key(loop::Builder& builder, Register x) {
  const DType dtype = sort_key_dtype(x.dtype);
  if (!is_float(x.dtype)) {
    const bool may_overflow = !is_signed_integer(x.dtype) && byte_size(x.dtype) == byte_size(dtype);
    return may_overflow ? with_top_bit_flipped(builder, builder.bitcast(x, dtype))
                        : builder.cast(x, dtype);
  }
  const Register wide = builder.cast(x, widened(x.dtype));
  const Register size = builder.bitcast(builder.unary(UnaryOp::abs, wide), dtype);
  const Register is_negative = builder.compare(CompareOp::less, wide, builder.literal(wide, 0));
  const Register key = builder.select(is_negative, builder.unary(UnaryOp::neg, size), size);
  // The bits of every NaN are above those of infinity.
  const std::uint64_t first_nan =
      Scalar::from_double(wide.dtype, std::numeric_limits<double>::infinity()).bits() + 1;
  return builder.binary(BinaryOp::min, key, builder.literal(Scalar::from_bits(dtype, first_nan)));
}

}  // namespace

DType sort_key_dtype(DType element) { return byte_size(element) == 8 ? DType::i64 : DType::i32; }

Register signed_sort_key(loop::Builder& builder, Register x, bool descending) {
  const Register key = rising_key(builder, x);
  return descending ? builder.unary(UnaryOp::bit_not, key) : key;
}

Register sort_key(KernelWriter& writer, const Index& index) {
  loop::Builder& builder = writer.builder;
  const Value& sort = writer.kernel.anchor.value();
  const Register element = Evaluator(writer).evaluate(sort.operand(0), index);
  const Register key = signed_sort_key(builder, element, sort.as<ir::Sort>()->descending);
  return builder.bitcast(with_top_bit_flipped(builder, builder.cast(key, DType::i64)), DType::u64);
}

}  // namespace plait::schedule
