#pragma once

// The layout and the register tile of attention in tiles. A panel is a matrix with a column for
// each of some queries, and is the right operand of both products.

#include <functional>

#include "schedule/cpu/transposition.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// The keys between two rescalings of the sums. More would push the block out of level 1.
inline constexpr std::int64_t block_keys = 96;

/// The left operand of a tile: f32, or words of two i16.
struct TileRows {
  loop::Address start;
  Expr row_stride;
  Expr step_stride;
};

/// A register tile, which is one or two vectors wide.
struct TileShape {
  int rows;
  int vectors;
  int lanes;
};

/// Multiplies a tile's rows of `left` by `right`, which has a row for each of `steps`, and hands
/// each row's sums to `finish`.
///
/// This is no call of the GEMM's microkernel: K is so short here that the sums are best scaled
/// while they are in registers.
void multiply_in_registers(loop::Builder& builder, const TileRows& left, const StridedRows& right,
                           const TileShape& tile, const Expr& steps,
                           const std::function<void(int row, Register sums)>& finish);

/// A panel is two vectors wide. The last of a head may have queries in its first vector only, and
/// is then computed at half the width.
class Panels {
 public:
  /// The most panels that share one pass over the keys and values.
  static constexpr int most_in_a_task = 16;
  static int size_for(const Target& target);
  /// Up to so many queries, the forward op takes them one by one, and in f32. A panel costs about
  /// as much as a quarter of its queries do that way.
  static int few_queries(const Target& target) { return size_for(target) / 4; }

  explicit Panels(KernelWriter& writer);

  /// The queries in a panel, and in a vector.
  int size;
  int lanes;
  /// The most rows of a register tile. It is even, and divides `block_keys`.
  int height;

  /// The height of the tiles that cover so many `rows` at the least cost.
  [[nodiscard]] int height_for(const Expr& rows) const;

  /// Scratch memory for a panel of so many `rows`, and for one for each of a task's.
  [[nodiscard]] loop::Buffer allocate(DType dtype, const Expr& rows) const;
  [[nodiscard]] loop::Buffer allocate_for_each(DType dtype, const Expr& rows) const;

  /// The first `columns` of a row: all, or the first vector.
  [[nodiscard]] Register load(loop::Buffer panels, const Expr& row, int columns) const;
  void store(loop::Buffer panels, const Expr& row, Register x) const;
  /// Each lane's number, for so many `columns`.
  [[nodiscard]] const Symbol& lane(int columns) const;

  /// `multiply_in_registers`, by the panel that starts at `first_row` of `panels`.
  void multiply_tile(const TileRows& left, int rows, loop::Buffer panels, const Expr& first_row,
                     int columns, const Expr& steps,
                     const std::function<void(int row, Register sums)>& finish) const;

 private:
  KernelWriter& writer_;
  loop::Builder& builder_;
  Symbol lane_in_panel_;
  Symbol lane_in_vector_;
};

/// The least multiple of `unit` that is not below `count`.
inline Expr in_whole(const Expr& count, std::int64_t unit) { return ceil_div(count, unit) * unit; }

}  // namespace plait::schedule::cpu
