#pragma once

// Finds the outputs that Winograd's method would get wrong, and corrects them.
//
// An output errs in proportion to the largest input of its tile, but should depend only on its own
// window. A window of zeros is simply given zero. A tile is convolved directly if it is uneven: if
// its largest window is much larger than another, as with one huge pixel, or if it has a NaN, an
// infinity or a value that could overflow. That depends on the tile's own data, so threads and
// batch mates change no bit.

#include "ir/packed/winograd.hpp"
#include "schedule/cpu/winograd/input_tiles.hpp"

namespace plait::schedule::cpu {

/// A tile's outputs, in scratch memory.
struct OutputTile {
  /// The batch and the position of the first.
  Index corner;
  /// Those that are within the image.
  Expr rows;
  Expr columns;
  Range features;
  /// A row for each pixel of the whole tile, with room for all features in whole vectors.
  loop::Buffer pixels;
  Expr stride;
};

class WinogradGuard {
 public:
  /// Make it before any loop.
  WinogradGuard(KernelWriter& writer, const ir::WinogradLayer& layer, const InputTiles& inputs);

  /// `magnitudes` are those of the tile's slots.
  void correct(const OutputTile& tile, const loop::Address& magnitudes) const;

 private:
  void convolve(const OutputTile& tile) const;

  KernelWriter& writer_;
  const ir::WinogradLayer& layer_;
  const InputTiles& inputs_;
  TileShape shape_;
  /// Of the pixels that a tile's windows cover.
  int rows_;
  int columns_;
  loop::Buffer covered_;
  /// The bits of each window's magnitude.
  loop::Buffer windows_;
  loop::Buffer is_uneven_;
};

}  // namespace plait::schedule::cpu
