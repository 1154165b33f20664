#pragma once

#include <vector>

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/rows/loop_order.hpp"
#include "schedule/cpu/rows/point.hpp"

namespace plait::schedule::cpu {

/// The passes over one row, or over one vector of rows: its steps, and the storing of its results.
/// In which order rows make them is left to the caller.
class RowPasses {
 public:
  /// Make it before any loop.
  explicit RowPasses(KernelWriter& writer);

  [[nodiscard]] const std::vector<Stream>& streams() const { return streams_; }
  [[nodiscard]] const LoopOrder& order() const { return order_; }
  [[nodiscard]] bool keeps_values() const { return !kept_.empty(); }
  /// So many rows may make each pass in turn. A row's `offset` is then its number among them.
  [[nodiscard]] std::int64_t rows_in_turn() const { return rows_in_turn_; }
  /// The elements that all passes over a row visit.
  [[nodiscard]] Expr work() const;

  /// Each gives the step's value for the row.
  Register run_step(int step, Point& row);
  Register finish_reduction(int step, Point& row, Register total);
  /// Reduces a `range` of the loop at `level` of the step's domain, and all inside it, lane by
  /// lane.
  Register reduce(int step, const Point& outer, std::size_t level, const Range& range);

  void store_results(const Point& row);
  /// A task must end with this.
  void flush() const { rounding_.flush(); }

 private:
  [[nodiscard]] std::int64_t choose_rows_in_turn() const;
  [[nodiscard]] std::optional<int> choose_prefetching_step() const;
  Register reduce_all(int step, Point point, std::size_t level);
  void prefetch(const Point& point);
  void exchange_kept_values(int step, int domain, Point& point);
  [[nodiscard]] int domain_of(const KeptValue& kept) const;
  [[nodiscard]] Expr length_of(int domain) const;
  [[nodiscard]] Register identity_for(int step) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Kernel& kernel_;
  std::vector<Stream> streams_;
  LoopOrder order_;
  /// The rows that are worked on at once.
  int row_lanes_;
  std::vector<KeptValue> kept_;
  std::int64_t rows_in_turn_;
  std::optional<int> prefetching_step_;
  RoundingEpilogue rounding_;
  std::vector<loop::Buffer> kept_rows_;
};

/// Whether a reduction in f32 drifts if it is long, and so must go on in f64.
bool may_drift(const Value& reduction);

}  // namespace plait::schedule::cpu
