#include "support/op_cases/quantized_cases.hpp"

#include "ir/decomposable/dequantize.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

/// The weights are f32 whatever the case's dtype is.
void every_format(TrialBuilder& t, DType /*dtype*/) {
  const Value x = t.input(DType::f32, {t.size(0), 37});
  const Value tokens = t.input(DType::i64, {t.size(0)}, integers(-9, 8));
  for (const WeightFormat& format : weight_formats()) {
    const Value w = quantized_weights(t, format, {9, 37}, {.size = 16, .shifts = DType::u8});
    const Value table = quantized_weights(t, format, {9, 5}, {4, 0, DType::f16});
    t.result(concat({matmul(x, permute(w, {1, 0})), take(table, tokens, 0)}, 1));
  }
}

void given_at_run_time(TrialBuilder& t, DType /*dtype*/) {
  const WeightFormat& format = *find_weight_format("i4");
  t.result(quantized_weights(t, format, {t.size(0), 2 * t.size(0) + 1},
                             {3, 1, DType::bf16, DType::f16}));
}

}  // namespace

Value quantized_weights(TrialBuilder& t, const WeightFormat& format, const Shape& shape,
                        const ScaleBlocks& blocks) {
  Shape bytes = shape;
  bytes.back() = bytes_of_codes(format, bytes.back());
  Shape table = shape;
  table[blocks.axis] = ceil_div(table[blocks.axis], blocks.size);
  std::vector operands = {t.weights(format.stored_dtype(), bytes),
                          t.weights(blocks.scales, table, integers(-2, 3))};
  if (blocks.shifts) {
    const DType dtype = is_float(*blocks.shifts) ? *blocks.shifts : format.code_dtype();
    operands.push_back(t.weights(dtype, table, integers(0, 3)));
  }
  return make(Dequantize{std::string(format.name), shape.back(), blocks.axis, blocks.size,
                         blocks.activation_bits},
              operands);
}

Value exact_activations(TrialBuilder& t, const Shape& shape) {
  const Value x = t.input(DType::f32, shape, integers(-127, 127));
  const Value k = iota(shape.back());
  const Value is_first =
      compare(CompareOp::equal, binary(BinaryOp::rem, k, like(k, 16)), like(k, 0));
  return select(is_first, like(x, -127), x);
}

std::vector<OpCase> quantized_cases() {
  return {
      {"dequantize_formats", only_f32(), {{3}, {1}, {0}, {7}}, every_format},
      {"dequantize_arguments", only_f32(), {{5}, {1}, {0}}, given_at_run_time},
  };
}

}  // namespace plait::test
