#include "ops/math/creation.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

Value range_length(const Value& start, const Value& limit, const Value& step) {
  if (is_float(start.dtype())) {
    const Value steps = cast(limit - start, DType::f64) / cast(step, DType::f64);
    return max(cast(ceil(steps), DType::i64), 0);
  }
  constexpr double longest_step = 0x1p62;  // A longer one would overflow the rounding up.
  const Value span = max(select(step < 0, start - limit, limit - start), 0);
  return ceil_quotient(span, abs(clamp(step, -longest_step, longest_step)));
}

/// The diagonal on which each element of a matrix lies.
Value diagonal_numbers(const Expr& rows, const Expr& columns) {
  return iota(columns) - along(iota(rows), 0, 2);
}

Value triangle(CompareOp side, const Value& x, const Value& diagonal) {
  require_rank(x, 2);
  const Value numbers = diagonal_numbers(x.shape()[x.rank() - 2], x.shape().back());
  return select(compare(side, numbers, diagonal), x, like(x, 0));
}

}  // namespace

Value progression(const Value& start, const Value& step, const Expr& count) {
  Value values = cast(iota(count), start.dtype());
  if (uniform_value(step) != traits(start.dtype()).one) values = values * step;
  if (uniform_value(start) != traits(start.dtype()).zero) values = values + start;
  return values;
}

Value linspace(const Value& start, const Value& stop, const Expr& count, bool endpoint) {
  const Value steps = from_extent(max(endpoint ? count - 1 : count, 1));
  const Value values = progression(start, (stop - start) / cast(steps, start.dtype()), count);
  return select(equal(iota(count), steps), stop, values);
}

Value arange(Context& context, const Value& start, const Value& limit,
             const std::optional<Value>& step) {
  const DType wide = is_float(start.dtype()) ? widened(start.dtype()) : DType::i64;
  const Value first = cast(start, wide);
  const Value delta = step ? cast(*step, wide) : like(first, 1);
  context.extent(~equal(delta, 0), "delta != 0", 1);
  const Expr length = context.extent(range_length(first, cast(limit, wide), delta), "length");
  return cast(progression(first, delta, length), start.dtype());
}

Value eye(const Expr& rows, const Expr& columns, const Value& diagonal) {
  return equal(diagonal_numbers(rows, columns), diagonal);
}

Value upper_triangle(const Value& x, const Value& diagonal) {
  return triangle(CompareOp::greater_equal, x, diagonal);
}

Value lower_triangle(const Value& x, const Value& diagonal) {
  return triangle(CompareOp::less_equal, x, diagonal);
}

Value one_hot(const Value& indices, const Expr& depth, int axis) {
  return equal(unsqueeze(cast(indices, DType::i64), {axis}),
               along(iota(depth), axis, indices.rank() + 1));
}

}  // namespace plait::ops
