#pragma once

#include "schedule/cpu/attention/panels.hpp"
#include "schedule/emit/attention_backward.hpp"

namespace plait::schedule::cpu {

/// The cotangents of the keys and the values, as they are summed over the queries.
///
/// Few heads would make too few tasks, so each head's queries are dealt out to several parts, and
/// each of those has a slot for its sums. Their number follows from the shapes alone, and they are
/// added in order, so no bit depends on the thread count.
class KeySums {
 public:
  /// One of the two cotangents. In each slot it is [key][column], with room for whole tiles.
  struct Matrix {
    KeyCotangent result;
    Expr stride;
    loop::Buffer slots;
  };

  /// Asks for memory that lasts from the first launch to the second.
  explicit KeySums(KernelWriter& writer);

  /// The op's batch axes.
  Shape heads;
  Expr keys;
  /// Of each head: the panels of its queries, and the parts that share those.
  Expr panels;
  Expr parts;
  /// 1 if `parts` is above 1, and otherwise 0.
  Expr has_parts;
  /// Those that are needed.
  std::vector<Matrix> matrices;

  /// The only part of a head finishes its own sums, so its thread's slot can serve the next head.
  [[nodiscard]] Expr slot_of_task() const;
  [[nodiscard]] loop::Address row(const Matrix& matrix, const Expr& slot, const Expr& key) const;
  void clear(const Expr& slot) const;
  /// Stores the results for `some_keys` of a head, whose sums are in `count` slots from `first` on.
  void finish(const Index& head, const Expr& first, const Expr& count,
              const Range& some_keys) const;

 private:
  KernelWriter& writer_;
  loop::Builder& builder_;
  int lanes_;
  Expr rows_;
};

}  // namespace plait::schedule::cpu
