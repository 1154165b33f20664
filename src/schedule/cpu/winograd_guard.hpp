#pragma once

// Finds the tiles that Winograd's method would get wrong, and convolves them directly.
//
// An output errs in proportion to the largest input of its tile, but should depend only on its own
// 3x3 window. So a tile is uneven if its largest window is much larger than its smallest, as with
// one huge pixel or a window of zeros, or if it has a NaN, an infinity or a value that could
// overflow. That depends on the tile's own data, so threads and batch mates change no bit.

#include "schedule/loops.hpp"

namespace plait::schedule::cpu {

/// A padded image, as the one in memory and the zeros before it on each axis.
struct BorderedImage {
  explicit BorderedImage(const Value& padded);

  Value image;
  Shape before;
};

/// For the kernel of an output transform. Make it before any loop.
class WinogradGuard {
 public:
  WinogradGuard(KernelWriter& writer, int side);

  /// `tile` is [batch, row, column], and has `rows` of outputs. Gives whether it is uneven.
  [[nodiscard]] Register convolve_if_uneven(const Index& tile, const Expr& rows) const;
  /// Where an output of the latest uneven tile is.
  [[nodiscard]] loop::Address result(const Expr& row, const Expr& column,
                                     const Expr& feature) const;

 private:
  [[nodiscard]] Register is_uneven(const Index& tile, const Expr& rows) const;
  [[nodiscard]] std::vector<Register> rows_of_windows(const Index& tile) const;
  void convolve(const Index& tile) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  int side_;
  Shape outputs_;
  BorderedImage input_;
  BorderedImage magnitudes_;
  Value weights_;
  Value limit_;
  /// Scratch for one tile: [side + 2, side + 2, channels] and [side, side, features].
  loop::Buffer inputs_;
  loop::Buffer results_;
};

}  // namespace plait::schedule::cpu
