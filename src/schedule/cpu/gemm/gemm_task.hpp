#pragma once

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/product.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {

/// The panels of which a task takes a multiple, so that its epilogue has whole blocks to round.
std::int64_t panels_rounded_together(const Kernel& kernel, const Product& product);

/// The block of a GEMM's result that the running task computes: some rows by some panels. Its sums
/// gather in scratch memory, and the epilogue runs over them while they are in cache.
class GemmTask {
 public:
  /// A task of a single row starts at a multiple of `single_row_panels`.
  GemmTask(KernelWriter& writer, const Product& product, const Blocks& blocks,
           int single_row_panels = 1);

  /// Of all tasks.
  Expr count;
  Index batch;
  Range rows;
  Range panels;
  std::int64_t most_rows;
  /// From one row of the sums to the next.
  std::int64_t sums_stride;

  [[nodiscard]] Expr row_count() const { return rows.end - rows.begin; }
  [[nodiscard]] loop::Address sums_of(const Expr& panel) const;
  /// A place in this task's batch of a packed operand.
  [[nodiscard]] loop::Address in_batch(const Value& packed, const Expr& offset) const;

  /// The body gets each of the task's rows, counted from its first, and that row's index.
  void for_each_row(const std::function<void(const Expr&, const Index&)>& body) const;
  void run_epilogue() const;

 private:
  void choose_block(const Blocks& blocks, const Expr& bundle);
  [[nodiscard]] int epilogue_lanes() const;

  KernelWriter& writer_;
  const Product& product_;
  loop::Buffer sums_;
  RoundingEpilogue rounding_;
};

}  // namespace plait::schedule::cpu
