#pragma once

#include "ir/packed/winograd.hpp"
#include "schedule/cpu/gemm/microkernel.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// The GEMM of each point, for a band of tiles. Both its left operand and its sums are in scratch
/// memory.
class PointProducts {
 public:
  /// Make it before any loop.
  PointProducts(KernelWriter& writer, const ir::WinogradLayer& layer, int groups,
                const Expr& most_tiles);

  /// The columns of a panel, and the features in whole panels.
  [[nodiscard]] int width() const { return product_.width; }
  [[nodiscard]] Expr stride() const { return ceil_div(product_.columns, width()) * width(); }

  /// Sets the band: so many `tiles`, and where each one's row starts in the left operand.
  void enter_band(const Expr& tiles, const std::function<Expr(const Expr& tile)>& start);
  /// Writes those `panels` of `sums`, which has a row of `stride()` for each tile.
  void multiply(const Expr& point, const loop::Address& left, const Range& panels,
                const loop::Address& sums) const;

 private:
  /// For i16: the left operand as it is rounded, and where each tile's blocks start in that.
  struct Rounded {
    loop::Buffer floats;
    loop::Buffer codes;
    loop::Buffer scales;
    loop::Buffer row_offsets;
  };

  void round(const loop::Address& left) const;
  [[nodiscard]] MicrokernelCall call_on(const Expr& panel, const Range& k,
                                        const loop::Address& left) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  std::optional<Value> balance_;
  Product product_;
  PanelFormat format_;
  Expr channels_;
  /// The groups by the channels.
  Expr depth_;
  /// With the zeros that fill the last block of i16.
  Expr padded_depth_;
  Expr tiles_;
  loop::Buffer row_offsets_;
  loop::Buffer segment_offsets_;
  std::optional<Rounded> rounded_;
};

}  // namespace plait::schedule::cpu
