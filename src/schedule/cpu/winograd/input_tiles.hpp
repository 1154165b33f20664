#pragma once

#include "schedule/cpu/winograd/tile_grid.hpp"

namespace plait::schedule::cpu {

/// The tiles of an image in memory, which has zeros round it that are not. A `corner` is the batch
/// and the position of a tile's first pixel, counted from the first of those zeros.
class InputTiles {
 public:
  /// `before` counts the zeros on each axis. The matrices transform a tile's columns and its rows.
  /// Make it before any loop.
  InputTiles(KernelWriter& writer, Value image, Shape before, const TileShape& shape,
             ir::Matrix down_columns, ir::Matrix along_rows);

  /// Writes the tile at its points, which are `stride` apart. If given, `magnitudes` gets those of
  /// each row of pixels, as `transform_lines` has them.
  void transform(const Index& corner, const loop::Address& points, const Expr& stride,
                 const std::optional<loop::Address>& magnitudes = std::nullopt) const;

  /// Copies so many pixels, zeros included, to [rows, columns, channels].
  void copy(const Index& corner, int rows, int columns, const loop::Address& to) const;

  /// The same place, counted from the image's own first pixel.
  [[nodiscard]] Index in_image(Index corner) const;

 private:
  /// Where a tile's pixels lie along one axis, in elements. Those in [0, `end`) are in the image.
  struct Span {
    Expr first;
    Expr step;
    Expr end;
  };
  struct Place {
    loop::Address plane;
    Span rows;
    Span columns;
  };

  [[nodiscard]] Place locate(const Index& corner) const;
  void copy(const Place& place, int rows, int columns, const loop::Address& to) const;

  KernelWriter& writer_;
  Value image_;
  Shape before_;
  TileShape shape_;
  ir::Matrix down_columns_;
  ir::Matrix along_rows_;
  Expr channels_;
  /// A tile that reaches into the zeros, and any tile once its rows are transformed.
  loop::Buffer border_;
  loop::Buffer halfway_;
};

}  // namespace plait::schedule::cpu
