#pragma once

// What the forms of flash attention share of the softmax.

#include <limits>

#include "loop/math.hpp"
#include "loop/math/rough_exp.hpp"
#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// What a query's greatest score starts as. It is never minus infinity, which less itself would be
/// NaN where all keys are masked.
inline Register least_score(loop::Builder& builder, int lanes = 1) {
  return builder.literal(Scalar::from_double(DType::f32, std::numeric_limits<float>::lowest()),
                         lanes);
}

/// `exp(score - greatest)`.
inline Register softmax_weight(KernelWriter& writer, Register score, Register greatest) {
  const Register excess = writer.builder.binary(BinaryOp::sub, score, greatest);
  return writer.is_fast() ? emit_rough_exp_of_negative(writer.builder, excess)
                          : emit_exp_of_negative(writer.builder, excess);
}

}  // namespace plait::schedule::cpu
