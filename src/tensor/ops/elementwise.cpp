// Ops that work on each element by itself.

#include "ops/detach.hpp"
#include "ops/layers/activation.hpp"
#include "tensor/lazy/repeated_op.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

Tensor unary(UnaryOp op, const Tensor& x, Where where) {
  require_takes({to_string(op), where}, row_of(op), {"the operand", x});
  return record_or_repeat(to_string(op), {&x}, where, [&] {
    return each(x, where, [&](const Value& v) { return ir::unary(op, v); });
  });
}

template <class Op>
Tensor pairwise(Op op, const Operand& a, const Operand& b,
                Value (*build)(Op, const Value&, const Value&)) {
  const Site site = {to_string(op), a.where()};
  const auto [x, y] = to_tensors(a, b);
  const Input left = {"the left operand", x};
  const Input right = {"the right operand", y};
  site.require_one_dtype(left, right);
  if constexpr (std::is_same_v<Op, BinaryOp>) require_takes(site, row_of(op), left);
  return record_or_repeat(site.op, {&x, &y}, site.where, [&] {
    return combine(site, {left, right}, [&](const Values& v) { return build(op, v[0], v[1]); });
  });
}

Tensor binary(BinaryOp op, const Operand& a, const Operand& b) {
  return pairwise(op, a, b, ir::binary);
}

Tensor compare(CompareOp op, const Operand& a, const Operand& b) {
  return pairwise(op, a, b, ir::compare);
}

}  // namespace

Tensor operator-(const Operand& x) { return unary(UnaryOp::neg, x.to_tensor(), x.where()); }
Tensor operator~(const Operand& x) { return unary(UnaryOp::bit_not, x.to_tensor(), x.where()); }
Tensor abs(const Tensor& x, Where where) { return unary(UnaryOp::abs, x, where); }
Tensor sin(const Tensor& x, Where where) { return unary(UnaryOp::sin, x, where); }
Tensor cos(const Tensor& x, Where where) { return unary(UnaryOp::cos, x, where); }
Tensor tan(const Tensor& x, Where where) { return unary(UnaryOp::tan, x, where); }
Tensor log(const Tensor& x, Where where) { return unary(UnaryOp::log, x, where); }
Tensor exp(const Tensor& x, Where where) { return unary(UnaryOp::exp, x, where); }
Tensor tanh(const Tensor& x, Where where) { return unary(UnaryOp::tanh, x, where); }
Tensor sqrt(const Tensor& x, Where where) { return unary(UnaryOp::sqrt, x, where); }
Tensor erf(const Tensor& x, Where where) { return unary(UnaryOp::erf, x, where); }
Tensor relu(const Tensor& x, Where where) { return each(x, where, ops::relu); }
Tensor detach(const Tensor& x, Where where) { return each(x, where, ops::detach); }

Tensor reciprocal(const Tensor& x, Where where) {
  require_takes({"reciprocal", where}, row_of(BinaryOp::div), {"the operand", x});
  return each(x, where, [](const Value& v) { return ir::scalar(v.dtype(), 1) / v; });
}

Tensor sigmoid(const Tensor& x, Where where) {
  Site{"sigmoid", where}.require_float({"the operand", x});
  return each(x, where, ops::sigmoid);
}

Tensor gelu(const Tensor& x, Where where) {
  Site{"gelu", where}.require_float({"the operand", x});
  return each(x, where, ops::gelu);
}

Tensor cast(const Tensor& x, DType dtype, Where where) {
  return each(x, where, [&](const Value& v) { return cast(v, dtype); });
}

Tensor operator+(const Operand& a, const Operand& b) { return binary(BinaryOp::add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return binary(BinaryOp::sub, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return binary(BinaryOp::mul, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return binary(BinaryOp::div, a, b); }
Tensor operator%(const Operand& a, const Operand& b) { return binary(BinaryOp::rem, a, b); }
Tensor operator&(const Operand& a, const Operand& b) { return binary(BinaryOp::bit_and, a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return binary(BinaryOp::bit_or, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(BinaryOp::max, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(BinaryOp::min, a, b); }
Tensor pow(const Operand& base, const Operand& exponent) {
  return binary(BinaryOp::pow, base, exponent);
}

Tensor operator==(const Operand& a, const Operand& b) { return compare(CompareOp::equal, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare(CompareOp::less, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare(CompareOp::greater, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) {
  return compare(CompareOp::not_equal, a, b);
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return compare(CompareOp::less_equal, a, b);
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return compare(CompareOp::greater_equal, a, b);
}

Tensor select(const Operand& condition, const Operand& a, const Operand& b) {
  const Site site = {"select", condition.where()};
  const Tensor holds = condition.to_tensor();
  const auto [x, y] = to_tensors(a, b);
  const Input test = {"the condition", holds};
  const Input first = {"the first choice", x};
  const Input second = {"the second choice", y};
  if (holds.dtype() != DType::boolean) {
    site.fail("{} must be bool, not {}", test.text(), to_string(holds.dtype()));
  }
  site.require_one_dtype(first, second);
  return combine(site, {test, first, second},
                 [](const Values& v) { return ir::select(v[0], v[1], v[2]); });
}

}  // namespace plait
