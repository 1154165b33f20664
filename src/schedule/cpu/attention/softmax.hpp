#pragma once

// What the forms of flash attention share of the softmax.

#include "loop/math.hpp"
#include "loop/math/rough_exp.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// `exp(score - greatest)`.
inline Register softmax_weight(KernelWriter& writer, Register score, Register greatest) {
  const Register excess = writer.builder.binary(BinaryOp::sub, score, greatest);
  return writer.is_fast() ? emit_rough_exp_of_negative(writer.builder, excess)
                          : emit_exp_of_negative(writer.builder, excess);
}

}  // namespace plait::schedule::cpu
