#pragma once

#include <optional>

#include "ir/packed/winograd_tiling.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// A tiling as its kernel sees it: a tile has rows and columns, and its products may sum over the
/// groups of one axis.
struct TileShape {
  explicit TileShape(const ir::Tiling& tiling);

  /// Axes of the image, whose first is the batch. With one transformed axis, there is one row.
  std::optional<int> row_axis;
  int column_axis = 0;
  std::optional<int> group_axis;
  ir::TileAxis rows;
  ir::TileAxis columns;
  int groups = 1;

  [[nodiscard]] int points() const { return rows.size() * columns.size(); }
  /// The groups, if they are the taps of an axis that is not transformed; otherwise 1.
  [[nodiscard]] int planes() const { return group_axis == column_axis ? 1 : groups; }
};

/// The order of the tiles, and of the *slots* that hold their transformed inputs. The axis of the
/// groups runs fastest, so that a tile's groups are neighbouring slots, which the tiles after it
/// share. With three groups, and four tiles along that axis:
///
///     tiles   0 1 2 3     4 5 6 7
///     slots   0 1 2 3 4 5 6 7 8 9 10 11
class TileGrid {
 public:
  /// For a convolution whose result has the shape `outputs`.
  TileGrid(KernelWriter& writer, const ir::Tiling& tiling, const Shape& outputs);

  [[nodiscard]] Expr tiles() const { return product(extents_); }
  [[nodiscard]] Expr first_slot(const Expr& tile) const;
  /// The most slots that so many neighbouring `tiles` read.
  [[nodiscard]] Expr most_slots(const Expr& tiles) const;

  /// The batch and the position of a tile's first output.
  [[nodiscard]] Index first_output(const Expr& tile) const;
  /// Those of a slot's first input, in the padded image.
  [[nodiscard]] Index first_input(const Expr& slot) const;

 private:
  [[nodiscard]] Index corner(const Shape& extents, const Expr& number) const;

  loop::Builder& builder_;
  ir::Tiling tiling_;
  TileShape shape_;
  /// The batch; the steps and the phases of each axis; and last, those steps that the groups take.
  Shape extents_;
};

}  // namespace plait::schedule::cpu
