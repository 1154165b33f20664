#include "schedule/cpu/rows/row_passes.hpp"

#include <algorithm>

#include "schedule/fusion/rows.hpp"

namespace plait::schedule::cpu {
namespace {

/// The terms that a lane adds in f32 before its sum moves to f64. Longer runs drift.
constexpr std::int64_t sum_block = 256;

/// A pass over a short row mostly waits for the sum of the pass before. So up to this many rows
/// make each pass in turn, as long as they stay in the level 1 cache.
constexpr std::int64_t most_rows_in_turn = 8;

constexpr int cache_line_bytes = 64;

/// Leaves out a value at hand less a row's value, which is cheaper to subtract again than to store.
std::vector<KeptValue> worth_keeping(const KernelWriter& writer) {
  const Kernel& kernel = writer.kernel;
  const auto is_at_hand = [&](Value x) {
    if (std::ranges::count(kernel.kept, x, &KeptValue::value) > 0) return true;
    const Value whole = without_reshapes(x);
    if (writer.is_stored(whole) && !writer.is_output(whole) && !kernel.stores_early) return true;
    for (; std::ranges::count(kernel.steps, x, &RowStep::value) == 0; x = Value(x.operand(0))) {
      if (!is_view(x.node->op())) return false;
    }
    return true;
  };
  std::vector<KeptValue> kept = kernel.kept;
  std::erase_if(kept, [&](const KeptValue& each) {
    const auto* op = each.value.as<ir::Binary>();
    return op != nullptr && op->kind == BinaryOp::sub && !writer.is_output(each.value) &&
           std::ranges::all_of(each.value.node->operands(), is_at_hand);
  });
  return kept;
}

}  // namespace

bool may_drift(const Value& reduction) {
  return reduction.as<ir::Reduce>()->kind == BinaryOp::add && is_float(reduction.dtype());
}

RowPasses::RowPasses(KernelWriter& writer)
    : writer_(writer),
      builder_(writer.builder),
      kernel_(writer.kernel),
      streams_(streams_of(writer)),
      order_(choose_loops(writer, streams_)),
      row_lanes_(order_.rows.back().lanes),
      kept_(worth_keeping(writer)),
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

std::int64_t RowPasses::choose_rows_in_turn() const {
  if (row_lanes_ > 1 || kernel_.steps.empty() || order_.rows.back().extent() == 1) return 1;
  Expr elements = 0;
  for (int domain = 0; domain < std::ssize(kernel_.domains); ++domain) {
    elements = elements + length_of(domain);
  }
  for (const KeptValue& kept : kept_) elements = elements + length_of(domain_of(kept));
  if (!elements.constant()) return 1;
  const std::int64_t room = writer_.library.target().level1_bytes * 3 / 4 / byte_size(DType::f32);
  return std::clamp<std::int64_t>(room / std::max<std::int64_t>(elements.offset(), 1), 1,
                                  most_rows_in_turn);
}

/// The first pass waits for memory to be read, and the last for it to be written. Those between
/// them only compute, so one of them can fetch for both.
std::optional<int> RowPasses::choose_prefetching_step() const {
  const std::int64_t cached = writer_.library.target().level2_bytes / byte_size(DType::f32) / 2;
  const bool suits = row_lanes_ == 1 && may_well_reach(kernel_.root.type().elements(), cached) &&
                     likely(length_of(0)) <= cached / 2;
  std::vector<int> passes;
  for (int step = 0; step < std::ssize(kernel_.steps); ++step) {
    if (kernel_.steps[step].domain == 0) passes.push_back(step);
  }
  return suits && passes.size() > 1 ? std::optional(passes[1]) : std::nullopt;
}

/// The results of this row, and the inputs of the next, unless a gather decides where those are.
void RowPasses::prefetch(const Point& point) {
  const Loop& along = order_.domains.front().back();
  sym::Substitution first_lane;
  for (const Symbol& lane : point.evaluator.strip().varying) first_lane.emplace(lane, 0);
  for (const Stream& stream : streams_) {
    const std::optional<Expr> row_stride = stream.stride_along(order_.rows.back());
    const bool streams = stream.stride_along(along) == 1 && row_stride && *row_stride != 0;
    if (!streams || (can_fail(kernel_) && !stream.is_output)) continue;
    const Expr ahead = stream.is_output ? 0 : *row_stride * rows_in_turn_;
    const Expr start =
        substitute(substitute(stream.address.offset + ahead, point.positions), first_lane);
    const int line = cache_line_bytes / static_cast<int>(byte_size(stream.value.dtype()));
    for (int lane = 0; lane < along.lanes; lane += line) {
      builder_.emit(loop::Prefetch{{stream.address.buffer, start + lane}});
    }
  }
}

Register RowPasses::run_step(int step, Point& row) {
  const auto& [value, index, domain] = kernel_.steps[step];
  if (domain) return finish_reduction(step, row, reduce_all(step, row, 0));
  row.evaluator.define(value, row.evaluate(value, index));
  row.evaluator.store_outputs();
  return row.evaluate(value, index);
}

Register RowPasses::finish_reduction(int step, Point& row, Register total) {
  const auto& [value, index, domain] = kernel_.steps[step];
  const ir::Reduce& op = *value.as<ir::Reduce>();
  if (total.lanes > row_lanes_) total = builder_.reduce_lanes(op.kind, total);
  const Index kept_axes = ir::pick(index, ir::other_axes(value.operand(0).rank(), op.axes));
  row.evaluator.produce(value, substitute(kept_axes, row.positions),
                        builder_.cast(total, value.dtype()));
  row.evaluator.store_outputs();
  return row.evaluate(value, index);
}

Register RowPasses::identity_for(int step) const {
  const RowStep& reduction = kernel_.steps[step];
  const int lanes = std::max(order_.domains[reduction.domain.value()].back().lanes, row_lanes_);
  const BinaryOp op = reduction.value.as<ir::Reduce>()->kind;
  return builder_.literal(identity_of(op, widened(reduction.value.dtype())), lanes);
}

Register RowPasses::reduce(int step, const Point& outer, std::size_t level, const Range& range) {
  const RowStep& reduction = kernel_.steps[step];
  const BinaryOp op = reduction.value.as<ir::Reduce>()->kind;
  const Register total = builder_.variable(identity_for(step));
  outer.visit(order_.domains[reduction.domain.value()][level], range, [&](const Point& inner) {
    builder_.assign(total, builder_.binary(op, total, reduce_all(step, inner, level + 1)));
  });
  return total;
}

/// Reduces the loops from `level` inward. Each loop has an accumulator of its own.
Register RowPasses::reduce_all(int step, Point point, std::size_t level) {
  const RowStep& reduction = kernel_.steps[step];
  const Nest& nest = order_.domains[reduction.domain.value()];
  const Register identity = identity_for(step);
  if (level == nest.size()) {
    const std::optional<Register> mask = point.evaluator.strip().mask;
    if (step == prefetching_step_) prefetch(point);
    exchange_kept_values(step, *reduction.domain, point);
    const Register element =
        builder_.cast(point.evaluate(reduction.value.operand(0), reduction.index), identity.dtype);
    point.evaluator.store_outputs();
    return mask && row_lanes_ == 1 ? builder_.select(*mask, element, identity) : element;
  }

  const Expr count = vector_count(nest[level]);
  if (!may_drift(reduction.value) || count.bounds().highest <= sum_block) {
    return reduce(step, point, level, {0, count});
  }
  const Register total = builder_.variable(builder_.cast(identity, DType::f64));
  builder_.repeat(ceil_div(count, sum_block), [&](const Expr& block) {
    const Register part =
        reduce(step, point, level, {block * sum_block, min((block + 1) * sum_block, count)});
    builder_.assign(total, builder_.binary(BinaryOp::add, total, builder_.cast(part, DType::f64)));
  });
  return builder_.cast(total, identity.dtype);
}

void RowPasses::store_results(const Point& row) {
  const Loop& last = order_.domains.front().back();
  row.visit_all(without_last(order_.domains.front()), [&](Point line) {
    line.visit_all({last}, [&](Point point) {
      point.evaluator = rounding_.staging(std::move(point.evaluator), point.position);
      exchange_kept_values(static_cast<int>(kernel_.steps.size()), 0, point);
      point.store_root(kernel_.index);
    });
    last.place(0, line.positions);
    rounding_.enqueue(0, substitute(kernel_.index, line.positions), last.extent());
    rounding_.advance(last.extent());
  });
}

/// Fetches the values that earlier passes kept, and keeps those that this one is first to need.
void RowPasses::exchange_kept_values(int step, int domain, Point& point) {
  const Strip& strip = point.evaluator.strip();
  const Expr offset =
      row_lanes_ == 1 ? point.offset : point.offset * row_lanes_ + strip.varying.front();
  for (std::size_t i = 0; i < kept_.size(); ++i) {
    const KeptValue& kept = kept_[i];
    if (domain_of(kept) != domain || kept.step > step) continue;
    if (kept.step < step) {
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
