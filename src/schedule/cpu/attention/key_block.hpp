#pragma once

#include "schedule/cpu/attention/panels.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// A matrix in scratch memory. Each row is whole vectors of so many `lanes`, and ends in zeros.
struct PaddedRows {
  loop::Buffer elements;
  Expr columns;
  int lanes;
  Expr stride;
};

/// A block of a head's keys and values, copied to scratch memory as the left operands of the two
/// products. Each row ends in zeros, and the last key is repeated to fill a tile.
class KeyBlock {
 public:
  /// With `finite_values`, the copies have zeros in the place of NaN and infinities.
  KeyBlock(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
           bool finite_values);

  /// Call it once in each task, before `copy`.
  void start();
  /// Gives the rows that it has filled.
  Expr copy(const Range& block);
  /// With `finite_values`: whether any copy so far has left one out.
  [[nodiscard]] std::optional<Register> lacks_non_finite() const;
  [[nodiscard]] PaddedRows key_rows() const { return {keys, head_.width, key_lanes, key_stride}; }
  [[nodiscard]] PaddedRows value_rows() const {
    return {values, head_.features, value_lanes, value_stride};
  }

  /// The lanes that rows are copied in. Each row has whole vectors of those.
  int key_lanes;
  int value_lanes;
  Expr key_stride;
  Expr value_stride;
  /// [key][width] and [key][feature].
  loop::Buffer keys;
  loop::Buffer values;

 private:
  Register kept_part(Register value);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  int height_;
  bool finite_values_;
  /// The sum of the values that were left out.
  std::optional<Register> left_out_;
};

/// The keys of a block that a panel attends to.
struct KeySpan {
  Range keys;
  Expr count;
  /// The first one's row in the block.
  Expr first;
};

/// Goes through `keys` in blocks, which end at fixed positions.
void for_each_key_block(loop::Builder& builder, const Range& keys,
                        const std::function<void(const Range&)>& body);
/// Runs `body` on those of `keys` that are in `block`, if there are any.
void with_keys_in(loop::Builder& builder, const Range& block, const Range& keys,
                  const std::function<void(const KeySpan&)>& body);

/// Stores a row of so many elements at `to`, and zeros to the end of its last vector.
void copy_padded_row(KernelWriter& writer, const Expr& extent, int lanes, const loop::Address& to,
                     const std::function<Register(const Evaluator&, const Expr&)>& element);

}  // namespace plait::schedule::cpu
