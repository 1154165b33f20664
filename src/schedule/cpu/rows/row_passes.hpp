#pragma once

#include <vector>

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/rows/loop_order.hpp"
#include "schedule/cpu/rows/passes_of_steps.hpp"
#include "schedule/cpu/rows/point.hpp"

namespace plait::schedule::cpu {

/// A pass over a short row mostly waits for the sum of the pass before. So up to this many rows
/// make each pass in turn, as long as they stay in the level 1 cache.
inline constexpr int most_rows_in_turn = 8;

/// The passes over one row, or over one vector of rows: its steps, and the storing of its results.
/// In which order rows make them is left to the caller.
class RowPasses {
 public:
  /// One for each reduction of a pass, lane by lane.
  using Totals = std::vector<Register>;

  /// Make it before any loop.
  explicit RowPasses(KernelWriter& writer);

  [[nodiscard]] const std::vector<Stream>& streams() const { return streams_; }
  [[nodiscard]] const LoopOrder& order() const { return order_; }
  [[nodiscard]] const std::vector<Pass>& all() const { return passes_; }
  [[nodiscard]] const Nest& nest_of(const Pass& pass) const;
  [[nodiscard]] bool keeps_values() const { return !kept_.empty(); }
  /// So many rows may make each pass in turn. A row's `offset` is then its number among them.
  [[nodiscard]] const Expr& rows_in_turn() const { return rows_in_turn_; }
  /// The elements that all passes over a row visit.
  [[nodiscard]] Expr work() const;

  /// Each gives the values of the pass's steps for the row.
  std::vector<Register> run(const Pass& pass, Point& row);
  std::vector<Register> finish(const Pass& pass, Point& row, const Totals& totals);
  /// Reduces a `range` of the pass's loop at `level`, and all inside it.
  Totals reduce(const Pass& pass, const Point& outer, std::size_t level, const Range& range);

  void store_results(const Point& row);
  /// A task must end with this.
  void flush() const { rounding_.flush(); }

 private:
  using Add = std::function<void(const Totals&)>;

  [[nodiscard]] Expr choose_rows_in_turn() const;
  [[nodiscard]] std::optional<int> choose_prefetching_step() const;
  /// The totals of all that `loop` adds.
  Totals accumulate(const Pass& pass, bool is_long, const std::function<void(const Add&)>& loop);
  Totals reduce_all(const Pass& pass, const Point& point, std::size_t level);
  Totals terms_at(const Pass& pass, Point point);
  void prefetch_in(const Pass& pass, const Point& point);
  void exchange_kept_values(const Pass& pass, int domain, Point& point);
  [[nodiscard]] int domain_of(const KeptValue& kept) const;
  [[nodiscard]] Expr length_of(int domain) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Kernel& kernel_;
  std::vector<Stream> streams_;
  LoopOrder order_;
  /// The rows that are worked on at once.
  int row_lanes_;
  std::vector<Pass> passes_;
  std::vector<KeptValue> kept_;
  Expr rows_in_turn_;
  std::optional<int> prefetching_step_;
  RoundingEpilogue rounding_;
  std::vector<loop::Buffer> kept_rows_;
};

BinaryOp op_of(const RowStep& reduction);
/// A long sum in f32 would drift, so it goes on in f64.
DType dtype_of_long_total(const RowStep& reduction);

}  // namespace plait::schedule::cpu
