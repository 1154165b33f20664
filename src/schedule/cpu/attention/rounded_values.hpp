#pragma once

#include "schedule/cpu/attention/key_block.hpp"

namespace plait::schedule::cpu {

/// Whether a product of `head` with so many terms or results for each score should be in i16.
bool is_worth_rounding(const KernelWriter& writer, const AttentionHead& head, const Expr& width);
/// Whether the forward op rounds the values.
bool rounds_values(const KernelWriter& writer, const AttentionHead& head);

/// The rows of a matrix in i16. Each is its codes times `magnitude / largest_code`.
class RoundedRows {
 public:
  /// It leaves the other operand of a product about the same error, 1e-4.
  static constexpr double usual_largest_code = 8191;

  /// Asks for its scratch memory.
  RoundedRows(KernelWriter& writer, const Panels& panels, PaddedRows floats, const Expr& most_rows,
              double largest = usual_largest_code);

  /// Leaves `words` as [pair of rows][column], for a product that sums over the rows. `first` and
  /// `rows` are even, and `rows` is at most `block_keys`.
  void round_in_pairs(const Expr& first, const Expr& rows) const;
  /// Leaves the same codes as [row][pair of columns], for a product that sums over the columns.
  void round_in_order(const Expr& rows) const;

  PaddedRows source;
  double largest_code;
  /// A row has room for as many codes as the source's stride.
  loop::Buffer words;
  /// The largest in each row.
  loop::Buffer magnitudes;

 private:
  void find_scales(const Expr& first, const Expr& rows) const;
  [[nodiscard]] Expr place_of(const Expr& row, const Expr& vector) const;
  [[nodiscard]] Register load(const Expr& row, const Expr& vector) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Panels& panels_;
  /// Of a row.
  Expr vectors_;
  loop::Buffer factors_;
};

/// Attention's second product under `fast`, in i16.
///
/// Each key's value is rounded with a scale of its own, which is folded into that key's weights,
/// and those are rounded with a scale for each query and block. A hidden key has a weight of zero,
/// so however large its value is, it enters no scale that the query uses.
///
/// The backward op also multiplies the keys by the products' cotangents in this way.
class RoundedValues {
 public:
  /// Only the backward op has negative weights.
  enum class Use : std::uint8_t { forward, backward };

  /// Asks for its scratch memory. A value that is not finite reaches even a query that hides it.
  RoundedValues(KernelWriter& writer, const Panels& panels, PaddedRows block, Use use);

  void round_values(const Expr& rows) const { values_.round_in_pairs(0, rows); }
  /// Rounds a panel's weights for `count` keys, from row `first` of the block, which is even.
  /// `weight_of` gives those of each in turn, and may read the row of `scores`, which it
  /// overwrites.
  void round_weights(const Expr& first, const Expr& count, loop::Buffer scores, int columns,
                     const std::function<Register(const Expr& row)>& weight_of);
  /// Multiplies so many `rows` of `sums` by `shrink`, and adds the values from `feature` on, with
  /// the weights that were rounded last.
  void add_tile(const Expr& first, const Expr& count, const Expr& feature, int rows,
                loop::Buffer sums, Register shrink);

 private:
  loop::Builder& builder_;
  const Panels& panels_;
  Use use_;
  RoundedRows values_;
  /// [pair of keys][query].
  loop::Buffer weight_words_;
  /// What a query's integer sums are multiplied by.
  Register sum_scales_;
};

}  // namespace plait::schedule::cpu
