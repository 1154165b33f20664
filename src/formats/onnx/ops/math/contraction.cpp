// Matrix products, Einsum, determinants and inverses.

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/math/einsum.hpp"
#include "ops/math/linear_algebra.hpp"
#include "ops/math/products.hpp"

namespace plait::onnx {
namespace {

Value matrix_product(Call& call) {
  const Value& a = call.input(0);
  return cast(matmul(a, call.input(1)), a.dtype());
}

Value gemm(Call& call) {
  if (call.opset() < 29) require_rank(call.input(0), 2, 2);
  require_rank(call.input(1), 2, 2);
  return ops::gemm(call.input(0), call.input(1), call.optional_input(2),
                   {.alpha = call.real("alpha", 1),
                    .beta = call.real("beta", 1),
                    .transpose_a = call.flag("transA"),
                    .transpose_b = call.flag("transB")});
}

Value grouped_matrix_product(Call& call) {
  const Value& x = call.float_input(0);
  const ops::MatrixGroups groups = {call.input(1), call.flag("transB"), call.optional_input(3)};
  return ops::grouped_matmul(call, x, groups, call.input(2));
}

Value einsum(Call& call) {
  const std::string_view equation = call.text("equation");
  return ops::einsum(call, equation, call.all_inputs());
}

}  // namespace

OpRows contraction_ops() {
  return {
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matrix_product},
      {"MatMul", matrix_product},
  };
}

OpRows elimination_ops() {
  return {
      {"Det", [](Call& call) { return ops::determinant(call, call.float_input(0)); }},
      {"Inverse", [](Call& call) { return ops::matrix_inverse(call, call.float_input(0)); },
       microsoft_domain},
  };
}

}  // namespace plait::onnx
