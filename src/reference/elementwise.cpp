#include "reference/primitives.hpp"

namespace plait::reference {
namespace {

template <class ValueAt>
void fill(Array& result, ValueAt value_at) {
  for (std::int64_t i = 0; i < result.size(); ++i) set_element(result, i, value_at(i));
}

}  // namespace

void compute(const ir::Iota& /*op*/, const Call& /*call*/, Array& result) {
  fill(result, [](std::int64_t i) { return Scalar::from_integer(DType::i64, i); });
}

void compute(const ir::FromExtent& op, const Call& call, Array& result) {
  set_element(result, 0, Scalar::from_integer(DType::i64, call.evaluate(op.extent)));
}

void compute(const ir::Unary& op, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) { return apply(op.kind, element(call.operands[0], i)); });
}

void compute(const ir::Binary& op, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) {
    return apply(op.kind, element(call.operands[0], i), element(call.operands[1], i));
  });
}

void compute(const ir::Compare& op, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) {
    const bool holds = apply(op.kind, element(call.operands[0], i), element(call.operands[1], i));
    return Scalar::from_bits(DType::boolean, holds ? 1 : 0);
  });
}

void compute(const ir::Select& /*op*/, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) {
    const bool holds = element(call.operands[0], i).bits() != 0;
    return element(call.operands[holds ? 1 : 2], i);
  });
}

void compute(const ir::Cast& op, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) { return cast(element(call.operands[0], i), op.dtype); });
}

void compute(const ir::Bitcast& op, const Call& call, Array& result) {
  fill(result, [&](std::int64_t i) {
    return Scalar::from_bits(op.dtype, element(call.operands[0], i).bits());
  });
}

}  // namespace plait::reference
