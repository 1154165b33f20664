#pragma once

// The innermost loop of the microkernel: a register tile goes through one segment of K, with a
// multiply-add or a dot product for each of its sums at each step.

#include <functional>

#include "schedule/cpu/gemm/panel_prefetcher.hpp"

namespace plait::schedule::cpu {

/// So many pairs of products of a 4-bit code and an i8 sum to less than an i16 holds.
inline constexpr int dots_in_halves = 8;

/// A register for each vector of each row.
using TileSums = std::vector<std::vector<Register>>;

/// What stays the same for a tile during a segment of K.
struct TileSegment {
  /// In each row of the left operand.
  Expr start;
  /// For each row, its offset and its elements.
  std::vector<Expr> offsets = {};
  std::vector<loop::Buffer> rows = {};
  /// These have one entry for each panel that it takes.
  std::vector<PanelReader> readers = {};
  std::vector<std::vector<loop::Address>> tables = {};
  std::vector<loop::Buffer> prefetched = {};
  /// What it prefetches of the left operand, and the way from one step of that to the next.
  std::optional<std::pair<loop::Buffer, Expr>> upcoming = std::nullopt;
};

class TileSteps {
 public:
  /// Of a call, as `MicrokernelCall` has them, and how many tiles its rows make.
  struct Sizes {
    Expr length;
    Expr stride;
    Expr ahead;
    Expr tiles;
    Expr step_stride;
  };
  TileSteps(loop::Builder& builder, const Microkernel& kind, const Target& target,
            const KnownOfCall& known, Sizes sizes);

  [[nodiscard]] const PanelPrefetcher& prefetcher() const { return prefetcher_; }

  /// Adds all the segment's products to `sums`.
  void add_segment(const TileSums& sums, const TileSegment& segment) const;
  /// Loops over its iterations, each of which has some steps and its share of the prefetching.
  void for_each_iteration(const TileSegment& segment,
                          const std::function<void(const Expr&)>& body) const;

 private:
  [[nodiscard]] int steps_in_an_iteration() const;
  [[nodiscard]] int steps_unrolled(int height) const;
  void through_halves(const TileSums& sums, const std::function<void(const TileSums&)>& add) const;
  void emit_step(const TileSums& sums, const TileSegment& segment, const Expr& step) const;
  void add_outer_products(const TileSums& sums, const TileSegment& segment, std::size_t panel,
                          const Expr& step) const;
  [[nodiscard]] Register load_left(loop::Buffer row, const Expr& offset) const;
  void add_dots(const TileSums& sums, const TileSegment& segment, std::size_t panel,
                const Expr& step) const;

  loop::Builder& builder_;
  const Microkernel& kind_;
  const KnownOfCall& known_;
  Sizes sizes_;
  int lanes_;
  loop::Dot dot_;
  /// The steps of an iteration.
  int unroll_;
  PanelPrefetcher prefetcher_;
};

}  // namespace plait::schedule::cpu
