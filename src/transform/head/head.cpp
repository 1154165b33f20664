#include "transform/head/head.hpp"

#include "ir/control/control.hpp"
#include "ops/formula.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::transform {
namespace {

using namespace ir;
using namespace ops::notation;

/// The optimizer would take a product of fewer rows out of the loop, and do it for all at once.
constexpr std::int64_t least_band_rows = 64;

Value matrix_of(const ClassTable& table) {
  return table.dequantize ? make(*table.dequantize, table.stored) : table.stored.front();
}

Value converted(const ClassTable& table, Value lines) {
  for (const DType dtype : table.casts) lines = cast(lines, dtype);
  return lines;
}

/// [bands, rows, ...], from [all rows, ...].
Value cut_into_bands(const Value& x, const Expr& bands, const Expr& rows, double fill) {
  Shape after(x.rank(), 0);
  after.front() = bands * rows - x.shape().front();
  return reshape(pad_or_slice(x, Shape(x.rank(), 0), after, like(x, fill)),
                 joined({bands, rows}, rest_of(x.shape(), 1)));
}

}  // namespace

Value ClassTable::lines(const Expr& first, const Expr& count) const {
  return converted(*this, slice(matrix_of(*this), class_axis, first_line + first, count));
}

Value ClassTable::tile(const Expr& position, std::int64_t tiles, std::int64_t count) const {
  if (!is_quantized) return lines(position * count, count);
  // One position of an axis is a chosen weight, all of whose choices are packed ahead. That is
  // worth its memory for codes alone, which only then are multiplied as integers.
  const Value all = slice(matrix_of(*this), class_axis, first_line, tiles * count);
  Shape shape = all.shape();
  shape[class_axis] = count;
  shape.insert(shape.begin() + class_axis, tiles);
  return converted(*this, at(reshape(all, shape), class_axis, position));
}

Value ClassTable::lines_of(const Value& classes) const {
  const Value places = classes + cast(from_extent(first_line), classes.dtype());
  return converted(*this, move_axis(take(matrix_of(*this), places, class_axis), class_axis, 0));
}

Value HeadTerm::value(const Value& lines) const {
  if (literal) return constant(*literal);
  if (!is_product()) return rows.value_or(lines);
  return make(Contract{{}, {}, {1}, {1 - table->class_axis}, compute}, {*rows, lines});
}

Value HeadTerm::rows_cotangent(const Value& lines, const Value& cotangent) const {
  if (!is_product()) return widen(cotangent);
  return make(Contract{{}, {}, {1}, {table->class_axis}, compute},
              {widen(cotangent), widen(lines)});
}

Values Head::row_operands() const {
  Values values = {targets};
  for (const HeadTerm& term : terms) {
    if (term.rows) values.push_back(*term.rows);
  }
  return values;
}

Values Head::operands() const {
  Values values = row_operands();
  for (const HeadTerm& term : terms) {
    if (term.table) values = joined(values, term.table->stored);
  }
  return values;
}

Head Head::with_operands(const Values& values) const {
  Head head = *this;
  auto next = values.begin();
  head.targets = *next++;
  for (HeadTerm& term : head.terms) {
    if (term.rows) term.rows = *next++;
  }
  for (HeadTerm& term : head.terms) {
    if (!term.table || next == values.end()) continue;
    for (Value& stored : term.table->stored) stored = *next++;
  }
  return head;
}

Values Head::logits(const Values& term_values, const Shape& shape) const {
  Values arguments;
  for (const HeadTerm& term : terms) {
    // A derivative does less for a number that it can see.
    const Value x = term.literal ? constant(*term.literal) : term_values[arguments.size()];
    arguments.push_back(broadcast_to(x, shape));
  }
  Values results = inline_call(*formula, arguments);
  for (Value& result : results) result = widen(result);
  return results;
}

Values Head::term_cotangents(const Values& term_values, const Value& cotangent) const {
  const Values parameters = parameters_for(term_values);
  const Function forward(parameters, first_of(logits(parameters, cotangent.shape()), 1));
  const Function both = vjp(forward, axis_range(0, static_cast<int>(terms.size())), {0});
  return rest_of(inline_call(both, joined(term_values, {cotangent})), 1);
}

Values in_bands(const Head& head, std::int64_t most_rows, const Values& row_weights,
                const Values& sums, const BandStep& step) {
  if (prove_less_equal(head.rows(), most_rows)) return step(head, row_weights, sums);
  const Expr bands = max(ceil_div(head.rows(), most_rows), 1);
  const Expr rows = max(ceil_div(head.rows(), bands), least_band_rows);
  Values scanned;
  // Ones, since the formula may divide by a term.
  for (const Value& x : head.row_operands()) scanned.push_back(cut_into_bands(x, bands, rows, 1));
  const std::size_t own = scanned.size();
  for (const Value& x : row_weights) scanned.push_back(cut_into_bands(x, bands, rows, 0));

  const auto on_band = [&](const Values& given, Effects& /*effects*/) {
    const Values slices = rest_of(given, sums.size());
    return step(head.with_operands(first_of(slices, own)), rest_of(slices, own),
                first_of(given, sums.size()));
  };
  Effects none;
  Values results = scan(sums, {scanned, bands}, on_band, none, Extents::fixed);
  for (std::size_t i = sums.size(); i < results.size(); ++i) {
    const Shape shape = joined({bands * rows}, rest_of(results[i].shape(), 2));
    results[i] = slice(reshape(results[i], shape), 0, 0, head.rows());
  }
  return results;
}

}  // namespace plait::transform
