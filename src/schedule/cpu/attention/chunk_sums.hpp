#pragma once

// Flash decoding. A few queries make too few tasks, so their keys are cut into chunks, each with a
// softmax of its own, which a second launch merges. Chunks start at fixed positions, so no bit
// depends on which task takes which.

#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// More would divide less evenly between threads, and not fit level 1. Fewer leave more to merge.
inline constexpr std::int64_t chunk_keys = 64;

/// What each query has summed in each chunk. It lasts from the first launch to the second.
struct ChunkSums {
  ChunkSums(KernelWriter& writer, const Expr& few_queries);

  /// The place of a row's first chunk. `head` counts through the op's batch axes.
  [[nodiscard]] Expr place_of(const Expr& head, const AttentionHead::Row& row) const;

  Expr group;
  Expr queries;
  /// For each row. Only those of `chunks_in_bounds` are written.
  Expr chunks;

  loop::Buffer greatest;
  loop::Buffer totals;
  /// If the op hides values: NaN if the sums have had zeros in the place of NaN or infinities, and
  /// otherwise 0.
  loop::Buffer left_out;
  /// [place][feature], divided by `chunk_keys`. A chunk that is all behind a finite mask has
  /// weights of 1, and huge values must not make it overflow.
  loop::Buffer weighted_values;
};

/// The chunks that have keys for any of a head's queries.
Range chunks_in_bounds(loop::Builder& builder, const AttentionHead& head);

/// Brings a row's chunks to one scale, adds them up, and finishes the row.
void merge_chunks(KernelWriter& writer, const AttentionHead& head, const ChunkSums& sums,
                  const Expr& head_number, const AttentionHead::Row& row);

}  // namespace plait::schedule::cpu
