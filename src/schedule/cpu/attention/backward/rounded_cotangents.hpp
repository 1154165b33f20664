#pragma once

#include "schedule/cpu/attention/rounded_values.hpp"

namespace plait::schedule::cpu {

/// The cotangents of the weights, `d_result . values`, under `fast`, in i16 with a scale for each
/// query and for each key.
///
/// From each of those the softmax's derivative takes `d_result . result`, and where one key has
/// most of the weight the two nearly cancel. So the values get the very codes that made the result,
/// and both sums take the same rounded `d_result`. Their errors then cancel too.
class RoundedCotangents {
 public:
  /// Whether the forward op rounds the values, and their width is known.
  static bool suits(const KernelWriter& writer, const AttentionHead& head);

  /// Asks for its scratch memory, for so many `count` panels.
  RoundedCotangents(KernelWriter& writer, const Panels& panels, const KeyBlock& block, int count);

  /// Rounds the panel at `place`, which starts at `d_results`, and leaves what its codes stand for
  /// there.
  void round_panel(const Expr& place, const loop::Address& d_results) const;
  void round_values(const Expr& rows) const { values_.round_in_order(rows); }
  /// Writes the products of a panel with the values of `span` to `d_weights`.
  void multiply(const Expr& place, const KeySpan& span, loop::Buffer d_weights) const;

 private:
  loop::Builder& builder_;
  const Panels& panels_;
  RoundedRows values_;
  /// The words of a query.
  Expr pairs_;
  // For each panel: [pair][query], and [query].
  loop::Buffer words_;
  loop::Buffer scales_;
};

}  // namespace plait::schedule::cpu
