#include "ops/math/float_bits.hpp"

#include "ops/detach.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

Value signed_bits(const Value& x) {
  const std::size_t bytes = byte_size(x.dtype());
  return bitcast(x, bytes == 8 ? DType::i64 : bytes == 4 ? DType::i32 : DType::i16);
}

}  // namespace

Value is_infinite(const Value& x) {
  return is_float(x.dtype()) ? equal(abs(x), infinity) : zeros({DType::boolean, x.shape()});
}

Value is_finite(const Value& x) {
  return is_float(x.dtype()) ? abs(x) < infinity : full(x.shape(), traits(DType::boolean).one);
}

Value sign_bit(const Value& x) { return (is_float(x.dtype()) ? signed_bits(x) : x) < 0; }

Value copy_sign(const Value& magnitude, const Value& sign) {
  return select(sign_bit(magnitude) ^ sign_bit(sign), -magnitude, magnitude);
}

Value next_after(const Value& x, const Value& target) {
  // Within one sign, the bits count up with the magnitude. A zero is left on the target's side.
  const Value bits = signed_bits(select(equal(x, 0), copy_sign(like(x, 0), target), x));
  const Value shrinks = ((x > 0) & (target < x)) | ((x < 0) & (target > x));
  const Value neighbour = bitcast(select(shrinks, bits - 1, bits + 1), x.dtype());
  return select((x < target) | (x > target), neighbour, detach(select(is_nan(x), x, target)));
}

}  // namespace plait::ops
