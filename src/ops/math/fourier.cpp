#include "ops/math/fourier.hpp"

#include <numbers>

#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// A larger factor costs more multiplies, and a smaller one more passes over memory.
constexpr std::int64_t largest_factor = 32;

/// Up to this, one product beats the nine of the method for any length.
constexpr std::int64_t largest_prime_factor = 256;

Value imaginary_part(const Value& z) { return slice(z, z.rank() - 1, 1, 1); }

Value complex_of(const Value& real, const Value& imaginary) {
  return concat({real, imaginary}, real.rank() - 1);
}

Value times_i(const Value& z) { return complex_of(-imaginary_part(z), real_part(z)); }

Value complex_product(const Value& a, const Value& b) {
  return real_part(a) * b + imaginary_part(a) * times_i(b);
}

/// exp(-2 pi i power / order). Whole turns are dropped while they are still exact.
Value roots_of_unity(const Value& powers, const Expr& order) {
  const Value turn = from_extent(order);
  const Value share =
      cast(binary(BinaryOp::rem, powers, turn), DType::f64) / cast(turn, DType::f64);
  const Value angle = unsqueeze(share * (-2 * std::numbers::pi), {powers.rank()});
  return complex_of(unary(UnaryOp::cos, angle), unary(UnaryOp::sin, angle));
}

Value times_table(const Expr& rows, const Expr& columns) {
  return along(iota(rows), 0, 2) * iota(columns);
}

Value transform_directly(const Value& z) {
  const int axis = z.rank() - 2;
  const Expr& length = z.shape()[axis];
  const Value roots = unsqueeze(roots_of_unity(times_table(length, length), length), {1});
  const Value matrix = concat({roots, times_i(roots)}, 1);
  return make(Contract{{}, {}, {axis, axis + 1}, {0, 1}}, {z, matrix});
}

/// Cooley and Tukey's method: a signal that is folded into a matrix is transformed along its
/// columns and then its rows. The `factors` multiply to its length.
Value transform_by_factors(const Value& z, const Shape& factors) {
  if (factors.size() <= 1) return transform_directly(z);
  const int axis = z.rank() - 2;
  const auto transposed = [&](const Value& x) { return move_axis(x, axis, axis + 1); };
  const Shape others(factors.begin() + 1, factors.end());
  const Expr& rows = factors.front();
  const Expr columns = product(others);
  const Value folded = reshape(z, joined(extents_between(z, 0, axis), {rows, columns, 2}));
  const Value twiddled =
      complex_product(transposed(transform_directly(transposed(folded))),
                      roots_of_unity(times_table(rows, columns), rows * columns));
  return reshape(transposed(transform_by_factors(twiddled, others)), z.shape());
}

std::optional<Shape> small_factors(const Expr& length) {
  if (!length.constant()) return std::nullopt;
  Shape factors;
  std::int64_t rest = length.offset();
  for (std::int64_t factor = largest_factor; factor > 1; --factor) {
    for (; rest % factor == 0; rest /= factor) factors.emplace_back(factor);
  }
  if (rest > largest_prime_factor) return std::nullopt;
  if (rest > 1) factors.emplace_back(rest);
  return factors;
}

/// Bluestein's method. As `2jk = j^2 + k^2 - (k - j)^2`, the transform is a convolution with a
/// chirp; and that can be done by transforms of any size that is twice the length or more.
Value transform_by_chirp(Context& context, const Value& z) {
  const int axis = z.rank() - 2;
  const Expr& length = z.shape()[axis];
  const Value root = pow(cast(from_extent(2 * length), DType::f64), 1.0 / 3);
  const Shape factors(3, context.extent(cast(root, DType::i64) + 1, "factor", 1));
  const Expr size = product(factors);
  const auto chirp_at = [&](const Value& k) { return roots_of_unity(k * k, 2 * length); };

  const Value chirp = chirp_at(iota(length));
  const Value signal = with_extent(complex_product(z, chirp), axis, size);
  const Value filter = conjugate(chirp_at(min(iota(size), from_extent(size) - iota(size))));
  const Value spectrum =
      complex_product(transform_by_factors(signal, factors), transform_by_factors(filter, factors));
  const Value convolved = conjugate(transform_by_factors(conjugate(spectrum), factors));
  return complex_product(slice(convolved, axis, 0, length),
                         chirp / cast(from_extent(size), DType::f64));
}

}  // namespace

Value real_part(const Value& z) { return slice(z, z.rank() - 1, 0, 1); }

Value conjugate(const Value& z) { return z * list_constant(std::vector{1.0, -1.0}); }

Value fourier_transform(Context& context, const Value& z) {
  const Expr& length = z.shape()[z.rank() - 2];
  context.require(Relation::less_equal, 1, length, "the length of the transform");
  const std::optional<Shape> factors = small_factors(length);
  return factors ? transform_by_factors(z, *factors) : transform_by_chirp(context, z);
}

}  // namespace plait::ops
