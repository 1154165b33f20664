#include "schedule/emit/sort_key.hpp"

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule {
namespace {

Register rising_key(loop::Builder& builder, Register x) {
  if (!is_float(x.dtype) && !is_signed_integer(x.dtype)) return builder.cast(x, DType::u64);
  const Register sign = builder.literal(Scalar::from_bits(DType::u64, std::uint64_t{1} << 63));
  if (!is_float(x.dtype)) {
    const Register bits = builder.bitcast(builder.cast(x, DType::i64), DType::u64);
    return builder.binary(BinaryOp::bit_xor, bits, sign);
  }
  const Register wide = builder.cast(x, widened(x.dtype));
  const DType word = wide.dtype == DType::f64 ? DType::u64 : DType::u32;
  const Register size =
      builder.cast(builder.bitcast(builder.unary(UnaryOp::abs, wide), word), DType::u64);
  const Register key = builder.select(
      builder.compare(CompareOp::less, wide, builder.literal(wide, 0)),
      builder.binary(BinaryOp::sub, sign, size), builder.binary(BinaryOp::add, sign, size));
  return builder.select(builder.compare(CompareOp::equal, wide, wide), key,
                        builder.literal(traits(DType::u64).highest));
}

}  // namespace

Register sort_key(KernelWriter& writer, const Index& index) {
  const Value& sort = writer.kernel.anchor.value();
  const Register key =
      rising_key(writer.builder, Evaluator(writer).evaluate(sort.operand(0), index));
  return sort.as<ir::Sort>()->descending ? writer.builder.unary(UnaryOp::bit_not, key) : key;
}

}  // namespace plait::schedule
