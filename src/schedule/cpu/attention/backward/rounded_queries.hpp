#pragma once

#include "schedule/cpu/attention/rounded_values.hpp"

namespace plait::schedule::cpu {

/// A product of the backward op that sums over a panel's queries, under `fast`, in i16: that for
/// the cotangent of the keys, or of the values.
///
/// Each query's row is rounded with a scale of its own, which is folded into that query's weights,
/// and those are rounded with a scale for each key and panel. So a key with small weights loses no
/// precision, and a query enters no scale of a key that it does not see.
class RoundedQueries {
 public:
  /// Asks for its scratch memory. `rows` has those of so many `count` panels.
  RoundedQueries(KernelWriter& writer, const Panels& panels, PaddedRows rows, int count);

  /// Rounds the rows of the panel at `place`.
  void round(const Expr& place) const { rows_.round_in_pairs(place * panels_.size, panels_.size); }
  /// Adds `weights`, [key][query], times the panel's first `queries` rows to `sums`. The weights
  /// are zeros from the last of so many `keys` to the end of its tile.
  void add_product(const Expr& place, const Expr& queries, loop::Buffer weights, const Expr& keys,
                   const StridedRows& sums) const;

 private:
  void round_weights(const Expr& place, const Expr& queries, loop::Buffer weights,
                     const Expr& keys) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Panels& panels_;
  RoundedRows rows_;
  // Of the weights: [key][query], and [key] twice.
  loop::Buffer codes_;
  loop::Buffer factors_;
  loop::Buffer scales_;
};

}  // namespace plait::schedule::cpu
