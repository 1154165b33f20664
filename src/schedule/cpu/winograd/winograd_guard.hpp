#pragma once

// Finds the outputs that Winograd's method would get wrong, and corrects them.
//
// An output errs in proportion to the largest input of its tile, but should depend only on its own
// 3x3 window. A window of zeros is simply given zero. A tile is convolved directly if it is uneven:
// if its largest window is much larger than another, as with one huge pixel, or if it has a NaN, an
// infinity or a value that could overflow. That depends on the tile's own data, so threads and
// batch mates change no bit.

#include "schedule/emit/loops.hpp"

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
  struct Verdict {
    Register is_uneven;
    /// It is uneven, or has a window of zeros.
    Register needs_correction;
  };

  WinogradGuard(KernelWriter& writer, int side);

  /// Also convolves the tile, if it is uneven. It is [batch, row, column].
  [[nodiscard]] Verdict examine(const Index& tile) const;
  /// The right values for Winograd's `outputs`, which are a row of that tile at a vector of
  /// features.
  [[nodiscard]] std::vector<Register> corrected(Evaluator& evaluator, const Verdict& verdict,
                                                const Expr& row, const Expr& feature,
                                                std::vector<Register> outputs) const;

 private:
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
  /// The bits of each window's magnitude: [side, side].
  loop::Buffer windows_;
  loop::Buffer verdict_;
};

}  // namespace plait::schedule::cpu
