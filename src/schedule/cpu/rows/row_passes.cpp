#include "schedule/cpu/rows/row_passes.hpp"

#include <algorithm>

#include "schedule/fusion/rows.hpp"

namespace plait::schedule::cpu {
namespace {

/// The terms that a lane adds in f32 before its sum moves to f64. Longer runs drift.
constexpr std::int64_t sum_block = 256;

constexpr std::int64_t column_bytes_ahead = 1024;

/// The lines of the vector that `stream` reaches `ahead` elements after `point`.
void prefetch(const Point& point, const Stream& stream, const Expr& ahead) {
  constexpr int line_bytes = 64;
  const Strip& strip = point.evaluator.strip();
  sym::Substitution first_lane;
  for (const Symbol& lane : strip.varying) first_lane.emplace(lane, 0);
  const Expr start =
      substitute(substitute(stream.address.offset + ahead, point.positions), first_lane);
  const int line = line_bytes / static_cast<int>(byte_size(stream.value.dtype()));
  for (int lane = 0; lane < strip.lanes; lane += line) {
    point.builder->emit(loop::Prefetch{{stream.address.buffer, start + lane}});
  }
}

/// Combines terms lane by lane. A maximum that keeps NaN would make each term wait several cycles
/// for the one before, so a NaN is kept apart.
class Accumulator {
 public:
  Accumulator(loop::Builder& builder, BinaryOp op, Register identity)
      : builder_(&builder), op_(op), total_(builder.variable(identity)) {
    if (is_float(identity.dtype) && (op == BinaryOp::max || op == BinaryOp::min)) {
      nan_ = builder.variable(identity);
    }
  }

  void add(Register term) {
    if (!nan_) return builder_->assign(total_, builder_->binary(op_, total_, term));
    const CompareOp wins = op_ == BinaryOp::max ? CompareOp::greater : CompareOp::less;
    builder_->assign(total_, builder_->select(builder_->compare(wins, term, total_), term, total_));
    builder_->assign(*nan_, builder_->select(is_nan(term), term, *nan_));
  }

  [[nodiscard]] Register total() const {
    return nan_ ? builder_->select(is_nan(*nan_), *nan_, total_) : total_;
  }

 private:
  [[nodiscard]] Register is_nan(Register x) const {
    return builder_->compare(CompareOp::not_equal, x, x);
  }

  loop::Builder* builder_;
  BinaryOp op_;
  Register total_;
  std::optional<Register> nan_;
};

}  // namespace

BinaryOp op_of(const RowStep& reduction) { return reduction.value.as<ir::Reduce>()->kind; }

DType dtype_of_long_total(const RowStep& reduction) {
  const DType dtype = widened(reduction.value.dtype());
  return op_of(reduction) == BinaryOp::add && is_float(dtype) ? DType::f64 : dtype;
}

RowPasses::RowPasses(KernelWriter& writer)
    : writer_(writer),
      builder_(writer.builder),
      kernel_(writer.kernel),
      streams_(streams_of(writer)),
      order_(choose_loops(writer, streams_)),
      row_lanes_(order_.rows.back().lanes),
      passes_(passes_of(writer)),
      kept_(worth_keeping(writer, passes_)),
      rows_in_turn_(choose_rows_in_turn()),
      prefetching_step_(choose_prefetching_step()),
      rounding_(writer, order_.domains.front().back().extent()) {
  for (const KeptValue& kept : kept_) {
    kept_rows_.push_back(writer_.scratch(kept.value.dtype(),
                                         length_of(domain_of(kept)) * row_lanes_ * rows_in_turn_));
  }
}

Expr RowPasses::work() const {
  Expr work = length_of(0);
  for (const RowStep& step : kernel_.steps) {
    work = work + (step.domain ? length_of(*step.domain) : 0);
  }
  return work;
}

Expr RowPasses::choose_rows_in_turn() const {
  if (row_lanes_ > 1 || kernel_.steps.empty() || order_.rows.back().extent() == 1) return 1;
  Expr elements = 0;
  for (int domain = 0; domain < std::ssize(kernel_.domains); ++domain) {
    elements = elements + length_of(domain);
  }
  for (const KeptValue& kept : kept_) elements = elements + length_of(domain_of(kept));
  const std::int64_t room = writer_.library.target().level1_bytes * 3 / 4 / byte_size(DType::f32);
  return writer_.on_host(max(min(floor_div(room, max(elements, 1)), most_rows_in_turn), 1));
}

/// The first pass waits for memory to be read, and the last for it to be written. Those between
/// them only compute, so one of them fetches this row's results and the next row's inputs.
std::optional<int> RowPasses::choose_prefetching_step() const {
  const std::int64_t cached = writer_.library.target().level2_bytes / byte_size(DType::f32) / 2;
  const bool suits = row_lanes_ == 1 && likely(length_of(0)) <= cached / 2;
  std::vector<int> firsts;
  for (const Pass& pass : passes_) {
    if (kernel_.steps[pass.begin].domain == 0) firsts.push_back(pass.begin);
  }
  return suits && firsts.size() > 1 ? std::optional(firsts[1]) : std::nullopt;
}

void RowPasses::prefetch_in(const Pass& pass, const Point& point) {
  // Where a gather reads is not known ahead.
  if (can_fail(kernel_) || order_.transposed) return;
  const Domain& own = kernel_.domains[kernel_.steps[pass.begin].domain.value()];
  for (const Stream& stream : streams_) {
    const std::int64_t size = byte_size(stream.value.dtype());
    const std::optional<Expr> row_stride = stream.stride_along(order_.rows.back());
    if (!mentions_any({stream.address.offset}, own) || !row_stride || *row_stride == 0 ||
        !may_well_reach(stream.value.type().elements() * size,
                        writer_.library.target().level2_bytes / 2)) {
      continue;
    }
    if (row_lanes_ > 1 && pass.begin == 0 && !stream.is_output && *row_stride == 1) {
      // Going down columns takes more streams than the hardware follows, unless rows share pages.
      const std::optional<Expr> pitch = stream.stride_along(nest_of(pass).back());
      if (pitch && prove_less_equal(*pitch * size, 2 * column_bytes_ahead)) continue;
      prefetch(point, stream, column_bytes_ahead / size);
    } else if (pass.begin == prefetching_step_ && stream.stride_along(nest_of(pass).back()) == 1) {
      prefetch(point, stream, stream.is_output ? 0 : *row_stride * rows_in_turn_);
    }
  }
}

std::vector<Register> RowPasses::run(const Pass& pass, Point& row) {
  return finish(pass, row, pass.reduced > pass.begin ? reduce_all(pass, row, 0) : Totals());
}

std::vector<Register> RowPasses::finish(const Pass& pass, Point& row, const Totals& totals) {
  std::vector<Register> results;
  for (int step = pass.begin; step < pass.end; ++step) {
    const auto& [value, index, domain] = kernel_.steps[step];
    if (const auto* op = value.as<ir::Reduce>()) {
      Register total = totals[step - pass.begin];
      if (total.lanes > row_lanes_) total = builder_.reduce_lanes(op->kind, total);
      const Index kept_axes = ir::pick(index, ir::other_axes(value.operand(0).rank(), op->axes));
      row.evaluator.produce(value, substitute(kept_axes, row.positions),
                            builder_.cast(total, value.dtype()));
    } else {
      row.evaluator.define(value, row.evaluate(value, index));
    }
    row.evaluator.store_outputs();
    results.push_back(row.evaluate(value, index));
  }
  return results;
}

const Nest& RowPasses::nest_of(const Pass& pass) const {
  return order_.domains[kernel_.steps[pass.begin].domain.value()];
}

RowPasses::Totals RowPasses::accumulate(const Pass& pass, bool is_long,
                                        const std::function<void(const Add&)>& loop) {
  const int lanes = std::max(nest_of(pass).back().lanes, row_lanes_);
  std::vector<Accumulator> accumulators;
  std::vector<DType> dtypes;
  for (int step = pass.begin; step < pass.reduced; ++step) {
    const RowStep& reduction = kernel_.steps[step];
    dtypes.push_back(is_long ? dtype_of_long_total(reduction) : widened(reduction.value.dtype()));
    accumulators.emplace_back(
        builder_, op_of(reduction),
        builder_.literal(identity_of(op_of(reduction), dtypes.back()), lanes));
  }
  loop([&](const Totals& terms) {
    for (std::size_t i = 0; i < terms.size(); ++i)
      accumulators[i].add(builder_.cast(terms[i], dtypes[i]));
  });
  Totals totals;
  for (int step = pass.begin; step < pass.reduced; ++step) {
    const DType dtype = widened(kernel_.steps[step].value.dtype());
    totals.push_back(builder_.cast(accumulators[step - pass.begin].total(), dtype));
  }
  return totals;
}

RowPasses::Totals RowPasses::reduce(const Pass& pass, const Point& outer, std::size_t level,
                                    const Range& range) {
  return accumulate(pass, false, [&](const Add& add) {
    outer.visit(nest_of(pass)[level], range,
                [&](const Point& inner) { add(reduce_all(pass, inner, level + 1)); });
  });
}

/// Reduces the loops from `level` inward. Each loop has accumulators of its own.
RowPasses::Totals RowPasses::reduce_all(const Pass& pass, const Point& point, std::size_t level) {
  if (level == nest_of(pass).size()) return terms_at(pass, point);
  const Expr count = vector_count(nest_of(pass)[level]);
  const bool may_drift =
      std::any_of(kernel_.steps.begin() + pass.begin, kernel_.steps.begin() + pass.reduced,
                  [](const RowStep& step) { return dtype_of_long_total(step) == DType::f64; });
  if (!may_drift || count.bounds().highest <= sum_block)
    return reduce(pass, point, level, {0, count});
  return accumulate(pass, true, [&](const Add& add) {
    builder_.repeat(ceil_div(count, sum_block), [&](const Expr& block) {
      add(reduce(pass, point, level, {block * sum_block, min((block + 1) * sum_block, count)}));
    });
  });
}

RowPasses::Totals RowPasses::terms_at(const Pass& pass, Point point) {
  const std::optional<Register> mask = point.evaluator.strip().mask;
  prefetch_in(pass, point);
  exchange_kept_values(pass, kernel_.steps[pass.begin].domain.value(), point);
  Totals terms;
  for (int step = pass.begin; step < pass.reduced; ++step) {
    const RowStep& reduction = kernel_.steps[step];
    const DType dtype = widened(reduction.value.dtype());
    const Register term =
        builder_.cast(point.evaluate(reduction.value.operand(0), reduction.index), dtype);
    terms.push_back(
        mask && row_lanes_ == 1
            ? builder_.select(*mask, term, builder_.literal(identity_of(op_of(reduction), dtype)))
            : term);
  }
  point.evaluator.store_outputs();
  return terms;
}

void RowPasses::store_results(const Point& row) {
  const Loop& last = order_.domains.front().back();
  row.visit_all(without_last(order_.domains.front()), [&](Point line) {
    line.visit_all({last}, [&](Point point) {
      point.evaluator = rounding_.staging(std::move(point.evaluator), point.position);
      const auto after_all = static_cast<int>(kernel_.steps.size());
      exchange_kept_values({after_all, after_all, after_all}, 0, point);
      point.store_root(kernel_.index);
    });
    last.place(0, line.positions);
    rounding_.enqueue(0, substitute(kernel_.index, line.positions), last.extent());
    rounding_.advance(last.extent());
  });
}

/// Fetches the values that earlier passes kept, and keeps those that this one is first to need.
void RowPasses::exchange_kept_values(const Pass& pass, int domain, Point& point) {
  const Strip& strip = point.evaluator.strip();
  const Expr offset =
      row_lanes_ == 1 ? point.offset : point.offset * row_lanes_ + strip.varying.front();
  for (std::size_t i = 0; i < kept_.size(); ++i) {
    const KeptValue& kept = kept_[i];
    if (domain_of(kept) != domain || kept.step >= pass.reduced) continue;
    if (kept.step < pass.begin) {
      point.evaluator.define(kept.value, point.evaluator.load({kept_rows_[i], offset}));
    } else {
      point.evaluator.store({kept_rows_[i], offset}, point.evaluate(kept.value, kept.index));
    }
  }
}

int RowPasses::domain_of(const KeptValue& kept) const {
  return kernel_.steps[kept.step].domain.value();
}

Expr RowPasses::length_of(int domain) const { return product(extents_of(kernel_.domains[domain])); }

}  // namespace plait::schedule::cpu
