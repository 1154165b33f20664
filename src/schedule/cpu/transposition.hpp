#pragma once

// Moving data between the lanes of vectors and the rows of a matrix, with shuffles.

#include <array>

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// A matrix of f32 in memory.
struct StridedRows {
  loop::Address start;
  Expr stride;
};

/// Writes the transpose of `from` to `to`, which does not overlap it, in squares whose side is
/// `lanes`, at least 4. Both must have room for `rows` and `columns` rounded up to whole squares.
void transpose(KernelWriter& writer, int lanes, const StridedRows& from, const Expr& rows,
               const Expr& columns, const StridedRows& to);

/// Four lanes, of which each is one of `vectors` reduced with `op`. That takes half the
/// instructions of four reductions.
Register reduce_four(loop::Builder& builder, BinaryOp op, const std::array<Register, 4>& vectors);

/// The lanes of `a`, and then those of `b`.
Register join_lanes(loop::Builder& builder, Register a, Register b);

}  // namespace plait::schedule::cpu
