#pragma once

#include "schedule/cpu/gemm/task/epilogue_order.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/transposition.hpp"
#include "schedule/product.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {

/// `blocks`, with as many rows and whole panels as an epilogue in that `order` does best with.
Blocks suit_epilogue(Blocks blocks, const Kernel& kernel, const Product& product,
                     const EpilogueOrder& order);

/// The block of a GEMM's result that the running task computes: some rows by some panels. Its sums
/// gather in scratch memory, unless there is no epilogue.
class GemmTask {
 public:
  /// A task of a single row starts at a multiple of `single_row_panels`.
  GemmTask(KernelWriter& writer, const Product& product, const Blocks& blocks,
           const EpilogueOrder& order, int single_row_panels);

  /// Of all tasks.
  Expr count;
  Index batch;
  Range rows;
  Range panels;
  std::int64_t most_rows;
  /// Scratch memory for the sums of so many columns, and the way from one row of it to the next.
  /// Without an epilogue it has just a last panel that ends within a vector, if there may be one.
  std::int64_t most_columns;
  loop::Buffer sums;
  Expr sums_stride;

  [[nodiscard]] Expr row_count() const { return rows.end - rows.begin; }
  /// Where the microkernel leaves the sums of `panel`.
  [[nodiscard]] StridedRows sums_of(const Expr& panel) const;
  /// The same for the last panel of all, if that is short and its sums go elsewhere.
  [[nodiscard]] std::optional<StridedRows> sums_of_short_panel() const;
  /// A place in this task's batch of a packed operand.
  [[nodiscard]] loop::Address in_batch(const Value& packed, const Expr& offset) const;

 private:
  /// Tasks start at multiples of `unit` rows and `bundle` panels.
  void choose_block(const Blocks& blocks, std::int64_t unit, const Expr& bundle);
  void put_sums_in_result();

  KernelWriter& writer_;
  const Product& product_;
  /// The task's corner of the result, if there is no epilogue.
  std::optional<StridedRows> result_;
};

}  // namespace plait::schedule::cpu
