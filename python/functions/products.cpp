// Sums of products.

#include <plait/ops/statistics.hpp>

#include <numeric>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

bool has_bytes(const Tensor& x) { return x.dtype() == DType::i8 || x.dtype() == DType::u8; }

Tensor contract_axes(const Tensor& a, const Tensor& b, const Axes& axes,
                     const std::optional<Axes>& b_axes) {
  // Any two 8-bit operands have a product of their own, in i32.
  const auto [x, y] = has_bytes(a) && has_bytes(b) ? std::pair(a, b) : promoted(a, b);
  return b_axes ? contract(x, y, axes, *b_axes) : contract(x, y, axes);
}

Tensor tensordot_pairs(const Tensor& a, const Tensor& b, const std::pair<Axes, Axes>& axes) {
  const auto [x, y] = promoted(a, b);
  return as_dtype(contract(x, y, axes.first, axes.second), x.dtype());
}

Tensor tensordot_count(const Tensor& a, const Tensor& b, int count) {
  if (count < 0 || count > std::min(a.rank(), b.rank())) {
    fail("tensordot: " + to_string(a.shape()) + " and " + to_string(b.shape()) + " cannot share " +
         std::to_string(count) + " axes");
  }
  std::vector<int> last(count);
  std::vector<int> first(count);
  std::iota(last.begin(), last.end(), -count);
  std::iota(first.begin(), first.end(), 0);
  return tensordot_pairs(a, b, {last, first});
}

}  // namespace

Tensor promoting_matmul(const Operand& a, const Operand& b) {
  const auto [x, y] = promoted(a, b);
  return as_dtype(matmul(x, y), x.dtype());
}

void define_products(nb::module_& module) {
  module.def("matmul", promoting_matmul, "x1"_a, "x2"_a,
             "The matrix product `x1 @ x2`, by NumPy's rules.\n\n"
             "Named operands must share exactly one axis, which is summed over.");
  module.def("contract", contract_axes, "a"_a, "b"_a, "axis"_a, "b_axis"_a = nb::none(),
             "Multiplies `a` and `b`, and sums over `axis`: the matrix product for named axes.\n\n"
             "`axis` is one axis or several. Give `b_axis` if `b` has other names or positions\n"
             "for them. Other names that the two share are batch axes. The result has the\n"
             "batch axes, then the rest of `a`, then the rest of `b`. Two tensors of 8-bit\n"
             "integers give int32.");
  module.def("tensordot", tensordot_count, "x1"_a, "x2"_a, "axes"_a = 2,
             "Sums products over the last `axes` axes of `x1` and the first `axes` axes of `x2`.");
  module.def("tensordot", tensordot_pairs, "x1"_a, "x2"_a, "axes"_a,
             "If `axes` is a pair, it lists the axes of `x1` and those of `x2` to sum over.");
  module.def(
      "vecdot",
      [](const Tensor& a, const Tensor& b, const AxisRef& axis) {
        const auto [x, y] = promoted(a, b);
        return vecdot(x, y, axis);
      },
      "x1"_a, "x2"_a, "axis"_a = -1,
      "The dot product `sum(x1 * x2, axis)`. That axis does not broadcast.");
  module.def(
      "einsum",
      [](const std::string& equation, const nb::args& operands) {
        return einsum(equation, promoted_all(tensors_in("einsum", operands)));
      },
      nb::sig("def einsum(equation: str, /, *operands: Operand) -> Tensor"),
      "NumPy's `einsum` of positional tensors, contracted in the cheapest order of pairs.");
  module.def(
      "einsum",
      [](const Tensors& operands, const std::vector<Axis>& result) {
        return einsum(promoted_all(operands), result);
      },
      "operands"_a, "result"_a,
      "For named tensors, it multiplies `operands` and sums over every axis that\n"
      "`result` does not name.");
}

}  // namespace plait::python
