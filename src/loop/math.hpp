#pragma once

#include "loop/builder.hpp"

namespace plait::loop {

/// Emits `op` for any dtype that it takes, with the meaning that `plait::apply` gives it. f16 and
/// bf16 are widened and rounded; exp, log, tanh, sin, cos, tan and f32's erf are polynomials within
/// 4 ULP, which vectorize.
Register emit_unary(Builder& builder, UnaryOp op, Register x);
Register emit_binary(Builder& builder, BinaryOp op, Register a, Register b);
Register emit_compare(Builder& builder, CompareOp op, Register a, Register b);

// Cheaper forms of f32's exp, for where only part of its range matters.

/// For an `x` that is not above 0.
Register emit_exp_below_one(Builder& builder, Register x);
/// The same, but it may give 0 in place of a subnormal number.
Register emit_exp_of_negative(Builder& builder, Register x);
/// The denominator of a sigmoid: 1 + exp(x), or if `negated`, 1 + exp(-x).
Register emit_one_plus_exp(Builder& builder, Register x, bool negated);

/// `1 + op(factor * x)` for f32's exp, tanh or erf, in the fewer instructions that `fast` allows.
/// The error is at most 1e-5 of the result for the first two, and 1.5e-5 for erf. Each keeps a NaN,
/// and reaches its limits exactly.
Register emit_fast_one_plus(Builder& builder, UnaryOp op, Register x, double factor);

/// The greater of two floats, in one instruction: it is `a` if `b` is NaN.
Register greater_number(Builder& builder, Register a, Register b);

}  // namespace plait::loop
