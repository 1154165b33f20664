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
             "`x1 @ x2`. Named operands must share just one axis, which is summed.");
  module.def("contract", contract_axes, "a"_a, "b"_a, "axis"_a, "b_axis"_a = nb::none(),
             "Sums products over some axes, which `b` may know as `b_axis`.\n\n"
             "Other shared names are batch axes. The result has those, the rest of `a`, then the "
             "rest of `b`.\nAny two 8-bit integers give int32.");
  module.def("tensordot", tensordot_count, "x1"_a, "x2"_a, "axes"_a = 2,
             "Sums products over as many of the last axes of `x1` and the first of `x2`.");
  module.def("tensordot", tensordot_pairs, "x1"_a, "x2"_a, "axes"_a,
             "Sums products over some axes of `x1`, and as many of `x2`.");
  module.def(
      "vecdot",
      [](const Tensor& a, const Tensor& b, const AxisRef& axis) {
        const auto [x, y] = promoted(a, b);
        return vecdot(x, y, axis);
      },
      "x1"_a, "x2"_a, "axis"_a = -1, "`sum(x1 * x2, axis)`, where that axis does not broadcast.");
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
      "The product of named tensors, summed over all the axes but those of `result`.");
}

}  // namespace plait::python
