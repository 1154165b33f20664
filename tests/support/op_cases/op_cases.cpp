#include "support/op_cases/op_cases.hpp"

namespace plait::test {

Trial OpCase::symbolic(DType dtype) const {
  TrialBuilder builder = TrialBuilder::symbolic(runs);
  build(builder, dtype);
  return builder.finish();
}

Trial OpCase::fixed(DType dtype, const Sizes& sizes) const {
  TrialBuilder builder = TrialBuilder::fixed(sizes);
  build(builder, dtype);
  return builder.finish();
}

const std::vector<OpCase>& op_cases() {
  static const std::vector<OpCase> table = [] {
    std::vector<OpCase> cases;
    for (const auto part : {elementwise_cases, movement_cases, reduction_cases, contraction_cases,
                            quantized_cases, window_cases, training_cases, control_cases}) {
      cases = ir::joined(std::move(cases), part());
    }
    return cases;
  }();
  return table;
}

std::vector<DType> only_f32() { return {DType::f32}; }

std::vector<DType> float_dtypes() { return {DType::f32, DType::f64, DType::f16, DType::bf16}; }

std::vector<DType> number_dtypes() {
  return ir::joined(float_dtypes(), {DType::i8, DType::i16, DType::i32, DType::i64, DType::u8,
                                     DType::u16, DType::u32, DType::u64});
}

std::vector<DType> every_dtype() { return ir::joined(number_dtypes(), {DType::boolean}); }

Tolerance within(DType dtype, std::uint64_t ulps, double epsilons) {
  return {.ulps = widened(dtype) == dtype ? ulps : 1,
          .absolute = epsilons * traits(widened(dtype)).epsilon};
}

}  // namespace plait::test
