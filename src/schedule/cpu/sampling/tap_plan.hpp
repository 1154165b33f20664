#pragma once

#include <vector>

#include "ops/images/combine_taps.hpp"
#include "schedule/cpu/window/totals.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// Some of a region's points. They are numbered in row-major order.
struct PointBlock {
  Expr batch;
  Expr region;
  Expr top;
  Expr rows;
  Expr left;
  Expr columns;
};

/// Scratch memory with each tap's offset in the image and its weight, for a block of points. It is
/// filled with vectors along the points, and then serves all the channels.
class TapPlan {
 public:
  /// For blocks of up to `capacity` points. Make it before any loop.
  TapPlan(KernelWriter& writer, const ops::CombinedTaps& taps, std::int64_t capacity);

  void fill(const PointBlock& block);

  /// The results of the point with the number `point`, for the vector of `strip` at each of
  /// `channels`.
  std::vector<Register> combine(const PointBlock& block, const Expr& point,
                                const std::vector<Expr>& channels, const Strip& strip);

 private:
  struct Axis {
    ops::TapTable table;
    /// Between neighbouring pixels, in memory.
    Expr stride;
    loop::Buffer offsets;
    loop::Buffer weights;
    /// Of the present block's taps.
    Expr count;
    bool has_weights;
  };

  /// Loads the vectors of the pixel at an offset.
  using PixelReader = std::function<std::vector<Register>(Register offset)>;

  void fill_tap(const Axis& axis, const Expr& extent, const PointBlock& block, const Expr& tap);
  /// Over the taps of the axes from `first` on. `offset` is that of the taps before them.
  std::vector<Register> combine_from(std::size_t first, const Expr& point, Register offset,
                                     const std::vector<Register>& identities,
                                     const PixelReader& read);
  Register with_term(const Axis& axis, const Expr& place, Register total, Register term);

  KernelWriter& writer_;
  loop::Builder& builder_;
  TotalForm form_;
  Value image_;
  DType dtype_;
  int lanes_;
  /// From one tap's points to the next's.
  std::int64_t pitch_;
  std::vector<Axis> axes_;
};

}  // namespace plait::schedule::cpu
