#pragma once

// Moving data between the lanes of vectors and the rows of a matrix, with shuffles.

#include <array>

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// A matrix in memory.
struct StridedRows {
  loop::Address start;
  Expr stride;
};

/// Writes the transpose of `from` to `to`, which does not overlap it, in squares whose side is
/// `lanes`. Both must have room for `rows` and `columns` rounded up to whole squares.
void transpose(KernelWriter& writer, int lanes, const StridedRows& from, const Expr& rows,
               const Expr& columns, const StridedRows& to);

/// The same, but it touches nothing outside the matrices: its last squares overlap those before
/// them. It goes element by element if an extent turns out shorter than a square's side.
void transpose_exactly(KernelWriter& writer, const StridedRows& from, const Expr& rows,
                       const Expr& columns, const StridedRows& to);

inline constexpr int largest_square = 16;
/// The side of the squares in which `transpose_exactly` takes a matrix: at most `lanes`.
int square_side(int lanes, const Expr& rows, const Expr& columns);

/// Rows of up to so many elements, without gaps between them, are shuffled as whole vectors.
inline constexpr int most_interleaved = 4;
bool is_interleaved(const Expr& length, const Expr& stride);

/// Four lanes, of which each is one of `vectors` reduced with `op`. That takes half the
/// instructions of four reductions.
Register reduce_four(loop::Builder& builder, BinaryOp op, const std::array<Register, 4>& vectors);

/// The lanes of `a`, and then those of `b`.
Register join_lanes(loop::Builder& builder, Register a, Register b);

}  // namespace plait::schedule::cpu
