#pragma once

#include "schedule/emit/attention_backward.hpp"
#include "schedule/gpu/attention/tile_products.hpp"

namespace plait::schedule::gpu {

/// Whether the backward op may skip the keys beyond offsets that are only hints. That changes no
/// cotangent if all of the head's matrices are of moderate size, and each query has a real score.
///
/// In the first launch, each tile of queries checks a share of its head, and leaves a flag.
class HintChecks {
 public:
  /// `number` is the head's, of so many `heads`. Every launch must make one, at the same point.
  HintChecks(KernelWriter& writer, const BackwardHead& head, const AttentionTiling& tiling,
             const Expr& number, const Expr& heads);

  /// For the tile that starts at `first_row`. All items must call it together.
  void check(const Expr& first_row) const;
  /// 1 or 0, in a later launch.
  [[nodiscard]] Expr allow_skipping() const;

 private:
  KernelWriter& writer_;
  loop::Builder& builder_;
  const BackwardHead& head_;
  int tile_rows_;
  Expr tiles_;
  /// Those of the head: an i32 for each tile, which is 1 if it has passed.
  loop::Buffer flags_;
};

}  // namespace plait::schedule::gpu
