#pragma once

// In which order a GEMM's epilogue goes through the sums.

#include "schedule/cpu/gemm/task/row_lines.hpp"
#include "schedule/product.hpp"

namespace plait::schedule::cpu {

struct EpilogueOrder {
  enum class Direction : std::uint8_t {
    /// There is no epilogue: the microkernel writes the result itself. Only a last panel that ends
    /// within a vector is copied there.
    none,
    along_columns,
    /// For a result that is stored transposed, as an image is with its channels first.
    along_rows,
  };

  Direction direction;
  int lanes;
  RowLines lines;
  /// Along rows, the result may interleave so many columns, each `phase_distance` from the last,
  /// as a pixel shuffle does: its neighbours are those columns of one row, and then of the next.
  std::int64_t phases = 1;
  std::int64_t phase_distance = 1;

  /// The columns of the result, but for those of a later phase.
  [[nodiscard]] Expr column_at(const Expr& number, const Expr& phase) const;
};

/// Whichever suits the memory that the epilogue reads and writes.
EpilogueOrder choose_epilogue_order(KernelWriter& writer, const Product& product);

}  // namespace plait::schedule::cpu
