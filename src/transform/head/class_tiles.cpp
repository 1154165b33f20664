#include "transform/head/class_tiles.hpp"

#include <cmath>
#include <limits>

#include "ir/control/control.hpp"
#include "ops/detach.hpp"
#include "ops/formula.hpp"
#include "ops/layers/activation.hpp"
#include "ops/math/reduction.hpp"

namespace plait::transform {
namespace {

using namespace ir;
using namespace ops::notation;

/// A tile of the weights is packed once for each band. More rows would push the tile's logits out
/// of the last cache.
constexpr std::int64_t most_tile_rows = 2048;
/// Each tile reads and writes all the slopes, which fewer classes would not repay.
constexpr std::int64_t least_tile_classes = 512;
constexpr std::int64_t most_tile_classes = 1024;
/// Whole panels on any CPU.
constexpr std::int64_t tile_class_unit = 64;

/// One that leaves no classes over, if there is any.
std::int64_t choose_tile_classes(std::int64_t classes) {
  for (std::int64_t count = least_tile_classes; count <= most_tile_classes;
       count += tile_class_unit) {
    if (classes % count == 0) return count;
  }
  return least_tile_classes;
}

/// For each row, as [rows, 1], what is known from the classes so far. The target is kept apart from
/// the others, so that a loss near zero loses no digits.
struct RunningSums {
  Value target_logit;
  /// The greatest of the other logits.
  Value peak;
  /// The sum of the others' `exp(logit - peak)`.
  Value total;
  /// For an argmax, the greatest logit and its class.
  Values best;
  /// For each term whose rows vary: the others' slopes, summed with the same weights.
  Values slopes;

  [[nodiscard]] Values all() const {
    return joined(joined({target_logit, peak, total}, best), slopes);
  }

  [[nodiscard]] RunningSums with(const Values& values) const {
    const Values rest = rest_of(values, 3);
    return {values[0], values[1], values[2], first_of(rest, best.size()),
            rest_of(rest, best.size())};
  }
};

RunningSums before_any_class(const Head& head) {
  const auto column = [&](DType dtype, double value) {
    return broadcast_to(scalar(dtype, value), {head.rows(), 1});
  };
  const DType dtype = head.wide_dtype();
  // The peak is finite, so that logits of minus infinity get weights of zero.
  const double lowest = dtype == DType::f64 ? std::numeric_limits<double>::lowest()
                                            : std::numeric_limits<float>::lowest();
  RunningSums sums = {column(dtype, 0), column(dtype, lowest), column(dtype, 0)};
  if (head.has_argmax()) {
    const DType compared = widened(head.formula->results().back().dtype());
    sums.best = {column(compared, -infinity), column(DType::i64, 0)};
  }
  for (const HeadTerm& term : head.terms) {
    if (term.rows_vary) sums.slopes.push_back(zeros({dtype, term.rows->shape()}));
  }
  return sums;
}

/// The first NaN wins, and else the first of the greatest.
Values better_of(const Values& best, const Value& logits, const Expr& first_class) {
  const Value top = reduce(BinaryOp::max, logits, {1}, true);
  const Value place = unsqueeze(ops::argmax(logits, 1), {1}) + from_extent(first_class);
  const Value wins = (top > best[0]) | (is_nan(top) & ~is_nan(best[0]));
  return {select(wins, top, best[0]), select(wins, place, best[1])};
}

/// `sums` after so many classes from `first` on, of which `lines_of` gives a table's lines.
RunningSums after_tile(const Head& head, const RunningSums& sums, const Expr& first,
                       std::int64_t count,
                       const std::function<Value(const ClassTable&)>& lines_of) {
  Values lines;
  Values values;
  for (const HeadTerm& term : head.terms) {
    lines.push_back(term.table ? lines_of(*term.table) : Value());
    values.push_back(term.value(lines.back()));
  }
  const Values logits = head.logits(values, {head.rows(), count});
  const Value& own = logits.front();
  const DType index = head.targets.dtype();
  const Value is_target = equal(positions(own.shape(), 1, index),
                                unsqueeze(head.targets - cast(from_extent(first), index), {1}));
  const Value others = select(is_target, like(own, -infinity), own);
  const auto row_sums = [](const Value& x) { return reduce(BinaryOp::add, x, {1}, true); };

  RunningSums next;
  next.target_logit = sums.target_logit + row_sums(select(is_target, own, like(own, 0)));
  // No result depends on the peak, so no derivative need pass through it.
  next.peak = ops::detach(max(sums.peak, reduce(BinaryOp::max, others, {1}, true)));
  const Value decay = exp(sums.peak - next.peak);
  const Value weights = exp(others - next.peak);
  next.total = sums.total * decay + row_sums(weights);
  if (head.has_argmax()) next.best = better_of(sums.best, logits.back(), first);
  if (sums.slopes.empty()) return next;

  const Values cotangents = head.term_cotangents(values, weights);
  for (std::size_t i = 0; i < head.terms.size(); ++i) {
    if (!head.terms[i].rows_vary) continue;
    const Value part = head.terms[i].rows_cotangent(lines[i], cotangents[i]);
    next.slopes.push_back(sums.slopes[next.slopes.size()] * decay + cast(part, decay.dtype()));
  }
  return next;
}

RunningSums after_all_tiles(const Head& head) {
  const std::int64_t count = choose_tile_classes(head.classes);
  const std::int64_t tiles = head.classes / count;
  const RunningSums start = before_any_class(head);
  const auto step = [&](const Values& given, Effects& effects) {
    const Symbol tile = Symbol::bounded("tile", {0, tiles - 1});
    effects.binders.push_back(make_node(ToExtent{tile}, {given.back()}));
    const auto lines_of = [&](const ClassTable& table) { return table.tile(tile, tiles, count); };
    return after_tile(head, start.with(first_of(given, given.size() - 1)), Expr(tile) * count,
                      count, lines_of)
        .all();
  };
  Effects none;
  RunningSums sums =
      start.with(scan(start.all(), {{iota(tiles)}, tiles}, step, none, Extents::fixed));
  const std::int64_t left_over = head.classes - tiles * count;
  if (left_over == 0) return sums;
  const auto last_lines = [&](const ClassTable& table) {
    return table.lines(tiles * count, left_over);
  };
  return after_tile(head, sums, tiles * count, left_over, last_lines);
}

/// For each term whose rows vary, the slope of the target's logit.
Values target_slopes(const Head& head) {
  Values lines;
  Values values;
  for (const HeadTerm& term : head.terms) {
    lines.push_back(term.table ? term.table->lines_of(head.targets) : Value());
    if (!term.is_product()) {
      values.push_back(term.value(lines.back()));
      continue;
    }
    const Value sums = reduce(BinaryOp::add, widen(*term.rows) * widen(lines.back()), {1}, true);
    values.push_back(cast(sums, term.rows->dtype()));
  }
  const Value ones = broadcast_to(scalar(head.wide_dtype(), 1), {head.rows(), 1});
  const Values cotangents = head.term_cotangents(values, ones);
  Values slopes;
  for (std::size_t i = 0; i < head.terms.size(); ++i) {
    if (!head.terms[i].rows_vary) continue;
    const Value slope = widen(cotangents[i]);
    slopes.push_back(
        cast(head.terms[i].is_product() ? slope * widen(lines[i]) : slope, head.wide_dtype()));
  }
  return slopes;
}

Values band_in_tiles(const Head& band, const Values& /*row_weights*/, const Values& /*sums*/) {
  const RunningSums sums = after_all_tiles(band);
  // A logit that has overflowed gives a loss of NaN, whichever class it is of.
  const Value& logit = sums.target_logit;
  const Value target = select(logit < infinity, logit, like(logit, NAN));
  const Value log_odds = log(sums.total) + (sums.peak - target);
  Values results = {as_list(ops::softplus(log_odds))};
  if (band.has_argmax()) results.push_back(as_list(sums.best.back()));
  if (sums.slopes.empty()) return results;

  const Value chance_of_others = ops::sigmoid(log_odds);
  const Value total = select(equal(sums.total, 0), like(sums.total, 1), sums.total);
  const Values of_target = target_slopes(band);
  for (std::size_t i = 0; i < of_target.size(); ++i) {
    results.push_back(chance_of_others * (sums.slopes[i] / total - of_target[i]));
  }
  return results;
}

}  // namespace

Values losses_in_tiles(const Head& head) {
  return in_bands(head, most_tile_rows, {}, {}, band_in_tiles);
}

}  // namespace plait::transform
