// A pass over a row computes again what an earlier one did, where a CPU would keep it: its inputs
// are still in cache, and a team has no memory that grows with the row.

#include "schedule/fusion/rows.hpp"

#include <algorithm>
#include <bit>

#include "schedule/emit/nest.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/teams.hpp"

namespace plait::schedule::gpu {
namespace {

/// With fewer elements, vectors would only leave items idle.
constexpr std::int64_t least_elements_for_vectors = 128;
/// So many neighbouring f32 fill the least that memory delivers.
constexpr int least_neighbouring_rows = 8;

/// The positions on a kernel's axes so far, and the code that holds there.
struct Point {
  sym::Substitution positions;
  Evaluator evaluator;

  Register evaluate(const Value& value, const Index& index) {
    return evaluator.evaluate(value, substitute(index, positions));
  }
};

/// A walk over some of a kernel's axes.
class Sweep {
 public:
  Sweep(const Domain& axes, const std::vector<Expr>& offsets)
      : offsets_(offsets), nest_(merge_axes(axes, offsets)), walk_(extents_of_loops(nest_)) {}

  [[nodiscard]] Expr count() const { return walk_.count(); }
  [[nodiscard]] int lanes() const { return walk_.lanes; }

  /// Makes that loop the innermost along which most of `offsets` are contiguous; gives how many.
  std::ptrdiff_t follow(const std::vector<Expr>& offsets) {
    std::ptrdiff_t most = 0;
    for (int i = 0; i < std::ssize(nest_); ++i) {
      if (nest_[i].axes.empty()) continue;
      const auto strides = lane_strides(nest_[i], vector_lanes, offsets);
      const std::ptrdiff_t contiguous = std::ranges::count(strides, Expr(1));
      if (contiguous < most) continue;
      most = contiguous;
      walk_.make_innermost(i);
    }
    return most;
  }

  void try_vectors() {
    const auto strides = lane_strides(nest_[walk_.innermost()], vector_lanes, offsets_);
    if (std::ranges::all_of(strides, is_dense) && likely(count()) >= least_elements_for_vectors) {
      walk_.try_vectors();
    }
  }

  [[nodiscard]] Point enter(loop::Builder& builder, const Point& outer, const Expr& number) const {
    const Strip strip = new_strip(builder, walk_.lanes);
    Point point = {outer.positions, outer.evaluator.within(strip)};
    const Index index = walk_.at(builder, number, lane_of(strip));
    for (std::size_t i = 0; i < nest_.size(); ++i) nest_[i].place(index[i], point.positions);
    return point;
  }

 private:
  static Shape extents_of_loops(const Nest& nest) {
    Shape extents;
    for (const Loop& loop : nest) extents.push_back(loop.extent());
    return extents;
  }

  const std::vector<Expr>& offsets_;
  Nest nest_;
  Walk walk_;
};

class RowsEmitter {
 public:
  explicit RowsEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        kernel_(writer.kernel),
        rows_(kernel_.rows, kernel_.offsets) {
    for (const Domain& domain : kernel_.domains) domains_.emplace_back(domain, kernel_.offsets);
  }

  Expr emit() {
    Teams teams = form_teams();
    Point row = rows_.enter(builder_, {{}, Evaluator(writer_)}, teams.line());
    for (const RowStep& step : kernel_.steps) {
      run_step(step, row, teams);
      teams.as_leader([&] { row.evaluator.store_outputs(); });
    }
    const Sweep& along = domains_.front();
    teams.for_each(along.count(), [&](const Expr& number) {
      Point point = along.enter(builder_, row, number);
      point.evaluator.store_root(substitute(kernel_.index, point.positions));
    });
    return teams.groups();
  }

 private:
  /// Neighbouring items go along the longest pass, or across the rows, as its memory lies.
  Teams form_teams() {
    const auto length = [](const Sweep& sweep) {
      return std::pair(likely(sweep.count()), sweep.count().bounds().highest);
    };
    const auto longest = std::ranges::max_element(domains_, {}, length) - domains_.begin();
    const std::vector<Expr> offsets = offsets_along(kernel_.domains[longest]);
    const bool goes_along = domains_[longest].follow(offsets) >= rows_.follow(offsets);
    for (std::size_t i = 0; i < domains_.size(); ++i) {
      domains_[i].follow(offsets_along(kernel_.domains[i]));
      if (goes_along) domains_[i].try_vectors();
    }
    const int size = team_size(writer_, domains_[longest].count());
    if (goes_along) return {writer_, rows_.count(), size, Teams::Neighbours::members};

    // Rows that are many enough keep the GPU busy without teams.
    const std::int64_t items = writer_.library.target().gpu->busy_groups() * writer_.group_size;
    const std::int64_t useful =
        std::clamp<std::int64_t>(items / std::max<std::int64_t>(likely(rows_.count()), 1), 1,
                                 std::min(size, writer_.group_size / least_neighbouring_rows));
    return {writer_, rows_.count(), static_cast<int>(std::bit_floor(static_cast<unsigned>(useful))),
            Teams::Neighbours::lines};
  }

  [[nodiscard]] std::vector<Expr> offsets_along(const Domain& domain) const {
    std::vector<Expr> offsets = kernel_.offsets;
    std::erase_if(offsets, [&](const Expr& offset) {
      return std::ranges::none_of(domain,
                                  [&](const Symbol& axis) { return mentions(offset, axis); });
    });
    return offsets;
  }

  void run_step(const RowStep& step, Point& row, Teams& teams) {
    const Value& value = step.value;
    const auto* op = value.as<ir::Reduce>();
    if (op == nullptr) {
      row.evaluator.define(value, row.evaluate(value, step.index));
      return;
    }
    const Sweep& along = domains_[step.domain.value()];
    const DType dtype = widened(value.dtype());
    const Register identity = builder_.literal(identity_of(op->kind, dtype), along.lanes());
    const Register total = teams.reduce(op->kind, identity, along.count(), [&](const Expr& number) {
      Point point = along.enter(builder_, row, number);
      const Register element = builder_.cast(point.evaluate(value.operand(0), step.index), dtype);
      point.evaluator.store_outputs();
      return element;
    });
    const Index kept_axes = ir::pick(step.index, ir::other_axes(value.operand(0).rank(), op->axes));
    row.evaluator.produce(value, substitute(kept_axes, row.positions),
                          builder_.cast(total, value.dtype()));
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Kernel& kernel_;
  Sweep rows_;
  std::vector<Sweep> domains_;
};

}  // namespace

Expr emit_map(KernelWriter& writer) {
  const Kernel& kernel = writer.kernel;
  Sweep sweep(kernel.rows, kernel.offsets);
  sweep.try_vectors();
  return for_each_item(writer, sweep.count(), [&](const Expr& number) {
    Point point = sweep.enter(writer.builder, {{}, Evaluator(writer)}, number);
    point.evaluator.store_root(substitute(kernel.index, point.positions));
  });
}

Expr emit_rows(KernelWriter& writer) { return RowsEmitter(writer).emit(); }

}  // namespace plait::schedule::gpu
