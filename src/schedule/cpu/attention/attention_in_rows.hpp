#pragma once

#include "schedule/cpu/attention/chunk_sums.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {

/// Attention for a few queries, as in decoding, which is bound by the bytes of the KV cache. It
/// reads keys and values in place, a chunk at a time, so each comes from memory once for all the
/// queries of a group. While it works on a chunk's keys it prefetches the values, and while it
/// works on those the next keys, so that the memory is never idle.
class AttentionInRows {
 public:
  /// Asks for its scratch memory.
  AttentionInRows(KernelWriter& writer, const AttentionHead& head, const ChunkSums& sums,
                  Expr head_number);
  /// Writes the sums of one of so many `parts` of the head's chunks.
  void emit(const Expr& part, const Expr& parts);

 private:
  void copy_queries();
  /// Calls `body` with the number and the first member of each batch of the group's heads.
  void for_each_batch(const std::function<void(const Expr& batch, const Expr& member)>& body);
  void multiply_keys();
  /// Turns the products into weights.
  void weigh_keys(const Expr& member);
  /// With `finite_only`, NaN and infinities count as zeros.
  void sum_values(bool finite_only);
  /// Sums the values again without their NaN and infinities, if there were any.
  void leave_out_non_finite_values();

  Register zeroed_sum(int lanes);
  /// Where a member's sums for the chunk and the query at hand are.
  [[nodiscard]] Expr place_of(const Expr& member) const;
  [[nodiscard]] loop::Address query_at(const AttentionHead::Row& row, const Expr& depth) const;
  [[nodiscard]] loop::Address score_at(const Expr& member, const Expr& key) const;
  [[nodiscard]] loop::Address sum_at(const Expr& member, const Expr& feature) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  const ChunkSums& sums_;
  Expr head_number_;
  int lanes_;
  int batch_size_;

  /// The task's last. To prefetch any after it would waste bandwidth.
  Expr last_key_;

  // Those at hand, and the keys in that chunk which that query may see.
  Expr chunk_;
  Expr query_;
  Range keys_;

  /// [query][member][width], and [member][key].
  loop::Buffer queries_;
  loop::Buffer scores_;
};

}  // namespace plait::schedule::cpu
