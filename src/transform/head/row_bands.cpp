#include "transform/head/row_bands.hpp"

#include <algorithm>

#include "ops/formula.hpp"
#include "ops/layers/loss.hpp"
#include "ops/math/products.hpp"
#include "ops/math/reduction.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::transform {
namespace {

using namespace ir;
using namespace ops::notation;

/// The losses, and the cotangent of the logits.
Values through_the_loss(const Value& logits, int axis, const Value& targets,
                        const Value& cotangent) {
  const Values given = parameters_for({logits, targets});
  const Function loss(given, {ops::sparse_cross_entropy(given[0], given[1], axis)});
  return inline_call(vjp(loss, {0}, {0}), {logits, targets, cotangent});
}

/// The cotangent of the `lines` of a term's table, from that of its value. `row_weights` are the
/// cotangents of the losses.
Value lines_cotangent(const HeadTerm& term, const Value& cotangent, const Value& row_weights) {
  if (!term.is_product()) return widen(cotangent);
  // A row that does not count may hold anything, and 0 times NaN would reach every class.
  const Value x = widen(*term.rows);
  const Value is_left_out = unsqueeze(equal(row_weights, 0), {1}) & ~(abs(x) < infinity);
  Values factors = {widen(cotangent), select(is_left_out, like(x, 0), x)};
  if (term.table->class_axis == 1) std::swap(factors[0], factors[1]);
  return make(Contract{{}, {}, {0}, {0}, term.compute}, factors);
}

/// Whether the band's logits had better lie as [classes, rows]. A trained matrix whose lines are
/// its rows is then the product's left operand, which is read as it lies.
bool has_classes_first(const Head& head) {
  const auto depth = [](const HeadTerm& term) {
    return term.is_product() ? likely(term.rows->shape().back()) : 0;
  };
  const HeadTerm& deepest = *std::ranges::max_element(head.terms, {}, depth);
  return deepest.is_trained() && deepest.table->class_axis == 0;
}

Value transposed(const Value& x) {
  const auto* op = x.as<Contract>();
  if (op == nullptr) return ops::matrix_transpose(x);
  return make(Contract{{}, {}, op->right_sum, op->left_sum, op->compute},
              {x.operand(1), x.operand(0)});
}

Values gradients_of_band(const Head& band, const Values& row_weights, const Values& sums) {
  const int axis = has_classes_first(band) ? 0 : 1;
  Values lines;
  Values values;
  for (const HeadTerm& term : band.terms) {
    lines.push_back(term.table ? term.table->lines(0, band.classes) : Value());
    const Value x = term.value(lines.back());
    values.push_back(axis == 0 ? transposed(x) : x);
  }
  Shape shape(2, band.rows());
  shape[axis] = band.classes;
  const Values logits = band.logits(values, shape);
  const Values both = through_the_loss(logits.front(), axis, band.targets, row_weights.front());
  Values cotangents = band.term_cotangents(values, both.back());
  for (Value& x : cotangents) x = axis == 0 ? ops::matrix_transpose(x) : x;

  Values next_sums;
  Values by_row = {both.front()};
  if (band.has_argmax()) by_row.push_back(ops::argmax(logits.back(), axis));
  for (std::size_t i = 0; i < band.terms.size(); ++i) {
    const HeadTerm& term = band.terms[i];
    if (term.rows_vary) by_row.push_back(term.rows_cotangent(lines[i], cotangents[i]));
    if (!term.is_trained()) continue;
    next_sums.push_back(sums[next_sums.size()] +
                        lines_cotangent(term, cotangents[i], row_weights.front()));
  }
  return joined(next_sums, by_row);
}

/// The gradient of the stored matrix, from that of the lines that are in use.
Value table_gradient(const ClassTable& table, const Value& of_lines) {
  const Value& matrix = table.stored.front();
  const int axis = table.class_axis;
  Shape before(2, 0);
  Shape after(2, 0);
  before[axis] = table.first_line;
  after[axis] = matrix.shape()[axis] - of_lines.shape()[axis] - table.first_line;
  return pad_or_slice(cast(of_lines, matrix.dtype()), before, after, like(matrix, 0));
}

}  // namespace

Values gradients_in_bands(const Head& head, const Value& cotangent) {
  Values sums;
  for (const HeadTerm& term : head.terms) {
    if (term.is_trained()) sums.push_back(zeros(widen(term.table->lines(0, head.classes)).type()));
  }
  const Values found = in_bands(head, most_band_rows, {cotangent}, sums, gradients_of_band);
  const Values by_row = rest_of(found, sums.size());
  const std::size_t outputs = head.formula->results().size();

  Values zero_gradients;
  for (const Value& x : head.operands()) zero_gradients.push_back(zeros(x.type()));
  Head gradients = head.with_operands(zero_gradients);
  std::size_t next_rows = outputs;
  std::size_t next_sum = 0;
  for (HeadTerm& term : gradients.terms) {
    if (term.rows_vary) term.rows = cast(by_row[next_rows++], term.rows->dtype());
    if (term.is_trained()) term.table->stored = {table_gradient(*term.table, found[next_sum++])};
  }
  return joined(first_of(by_row, outputs), gradients.operands());
}

}  // namespace plait::transform
