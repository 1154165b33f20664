// Tensors made from a shape: filled, counted or random.

#include "ops/random.hpp"
#include "tensor/keys.hpp"
#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

// The IR's key is two words. The user's is one u64, so that a tensor of keys can have named axes.

Value joined_words(const Value& words) {
  const ir::Shape shape(words.shape().begin(), words.shape().end() - 1);
  const auto word = [&](int index) {
    return cast(reshape(slice(words, words.rank() - 1, index, 1), shape), DType::u64);
  };
  const Value high = binary(BinaryOp::shift_left, word(1), ir::scalar(DType::u64, 32));
  return binary(BinaryOp::bit_or, word(0), high);
}

Tensor draw(const Site& site, const Tensor& key, const Shape& shape, DType dtype,
            Value (*distribution)(const Value&, const ir::Type&)) {
  require_key(site.op, key, site.where);
  if (!is_float(dtype)) site.fail("the dtype must be a float, not {}", to_string(dtype));
  return make_tensor({key}, names_of(shape), site.where, [&](const Values& v) {
    return distribution(ops::key_words(v[0]), {dtype, extents_of(shape)});
  });
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype, Where where) {
  return make_tensor({}, names_of(shape), where,
                     [&](const Values&) { return ir::zeros({dtype, extents_of(shape)}); });
}

Tensor full(const Shape& shape, const Operand& value) { return full(shape, value, value.dtype()); }

Tensor full(const Shape& shape, const Operand& value, DType dtype) {
  const Site site = {"full", value.where()};
  const Tensor element = value.to_tensor(dtype);
  site.require_scalar({"the value", element});
  return make_tensor({element}, names_of(shape), site.where, [&](const Values& v) {
    return broadcast_to(cast(v[0], dtype), extents_of(shape));
  });
}

Tensor iota(const Dim& dim, DType dtype, Where where) {
  return make_tensor({}, dim.axis ? Names{*dim.axis} : Names{}, where,
                     [&](const Values&) { return cast(ir::iota(to_expr(dim.extent)), dtype); });
}

Tensor random_key(std::uint64_t seed) {
  return borrow(to_array(Scalar::from_bits(DType::u64, seed)));
}

Tensor derive_key(const Tensor& key, const Operand& number) {
  const Site site = {"derive_key", number.where()};
  require_key(site.op, key, site.where);
  const Tensor numbers = number.to_tensor();
  site.require_integer({"the number", numbers});
  return make_tensor({key, numbers}, numbers.axes(), site.where, [](const Values& v) {
    return joined_words(ops::derive_key(ops::key_words(v[0]), v[1]));
  });
}

Tensor uniform(const Tensor& key, const Shape& shape, DType dtype, Where where) {
  return draw({"uniform", where}, key, shape, dtype, ops::uniform);
}

Tensor normal(const Tensor& key, const Shape& shape, DType dtype, Where where) {
  return draw({"normal", where}, key, shape, dtype, ops::normal);
}

}  // namespace plait
