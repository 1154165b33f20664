#include "ops/math/fourier.hpp"

#include <numbers>

#include "ops/algorithms.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// A larger factor costs more multiplies, and a smaller one more passes over memory.
constexpr std::int64_t largest_factor = 32;

/// Up to this, one product beats the nine of the method for any length.
constexpr std::int64_t largest_prime_factor = 256;

/// Up to this many products of a part by a root, one matrix for all signals beats an FFT of each.
constexpr std::int64_t most_direct_terms = 1024;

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

Value transform_directly(const Value& z, const Expr& bins) {
  const int axis = z.rank() - 2;
  const Expr& length = z.shape()[axis];
  const Value roots = unsqueeze(roots_of_unity(times_table(length, bins), length), {1});
  const Value matrix = z.shape().back() == 1 ? roots : concat({roots, times_i(roots)}, 1);
  return make(Contract{{}, {}, {axis, axis + 1}, {0, 1}}, {z, matrix});
}

/// Cooley and Tukey's method: a signal that is folded into a matrix is transformed along its
/// columns and then its rows. The `factors` multiply to its length.
Value transform_by_factors(const Value& z, const Shape& factors) {
  if (factors.size() <= 1) return transform_directly(z, product(factors));
  const int axis = z.rank() - 2;
  const auto transposed = [&](const Value& x) { return move_axis(x, axis, axis + 1); };
  const Shape others(factors.begin() + 1, factors.end());
  const Expr& rows = factors.front();
  const Expr columns = product(others);
  const Value folded = reshape(z, joined(extents_between(z, 0, axis), {rows, columns, 2}));
  const Value twiddled =
      complex_product(transposed(transform_directly(transposed(folded), rows)),
                      roots_of_unity(times_table(rows, columns), rows * columns));
  return reshape(transposed(transform_by_factors(twiddled, others)), z.shape());
}

std::optional<Shape> small_factors(const Expr& length) {
  if (!length.constant()) return std::nullopt;
  Shape factors;
  std::int64_t rest = length.offset();
  for (std::int64_t factor = largest_factor; factor > 1 && rest > 0; --factor) {
    for (; rest % factor == 0; rest /= factor) factors.emplace_back(factor);
  }
  if (rest > largest_prime_factor) return std::nullopt;
  if (rest > 1) factors.emplace_back(rest);
  return factors;
}

/// Bluestein's method. As `2jk = j^2 + k^2 - (k - j)^2`, the transform is a convolution with a
/// chirp; and that can be done by transforms of any size that is twice the length or more.
Value transform_by_chirp(const Value& z, const Expr& factor) {
  const int axis = z.rank() - 2;
  const Expr& length = z.shape()[axis];
  const Shape factors(3, factor);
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

/// The last operand of the composite.
Value chirp_factor(Context& context, const Expr& length) {
  context.require(Relation::less_equal, 1, length, "the length of the transform");
  if (small_factors(length)) return iota(1);
  const Value root = pow(cast(from_extent(2 * length), DType::f64), 1.0 / 3);
  return iota(context.extent(cast(root, DType::i64) + 1, "factor", 1));
}

Value frames_of(const FourierOperands& op) {
  if (!op.window) return op.signal;
  const Expr count = floor_div(op.signal.shape()[1] - op.length, op.step) + 1;
  const Value starts = iota(count) * from_extent(op.step);
  return take(op.signal, along(starts, 0, 2) + iota(op.length), 1) * unsqueeze(*op.window, {1});
}

Expr bins_of(const Expr& length, bool one_sided) {
  return one_sided ? unique_bins(length) : length;
}

/// The composite of `dft`, without derivative rules.
Value plain_transform(const Values& operands, bool one_sided) {
  return algorithm_composite(Algorithm::dft, operands, [&](const Values& given) {
    const int axis = given[0].rank() - 2;
    const Value z = with_extent(given[0], axis + 1, 2);
    const Expr& length = z.shape()[axis];
    const std::optional<Shape> factors = small_factors(length);
    const Value spectrum =
        factors ? transform_by_factors(z, *factors) : transform_by_chirp(z, given[1].shape()[0]);
    return slice(spectrum, axis, 0, bins_of(length, one_sided));
  });
}

/// So that derivatives are FFTs too. The transform is linear, and its transpose is its conjugate.
Value with_linear_rules(const Value& spectrum, bool one_sided) {
  const Values& operands = spectrum.node->operands();
  const Type& signal = operands[0].type();
  const std::vector<Type> primals = joined(types_of(operands), {spectrum.type()});
  const int axis = signal.rank() - 2;
  Composite op = *spectrum.as<Composite>();
  op.jvp = trace_region(joined(primals, {signal}), [&](const Values& given) -> Values {
    return {plain_transform({given.back(), given[1]}, one_sided)};
  });
  op.vjp = trace_region(joined(primals, {spectrum.type()}), [&](const Values& given) -> Values {
    const Value z = with_extent(conjugate(given.back()), axis, signal.shape[axis]);
    const Value sums = plain_transform({z, given[1]}, /*one_sided=*/false);
    return {signal.shape.back() == 1 ? real_part(sums) : conjugate(sums)};
  });
  return make(std::move(op), operands);
}

Value transform_of(const Values& operands, bool one_sided) {
  const FourierOperands op = fourier_operands(operands);
  const Expr bins = bins_of(op.length, one_sided);
  const bool is_short =
      op.length.constant() && op.length.offset() <= most_direct_terms &&
      prove_less_equal(op.length * bins * op.signal.shape().back(), most_direct_terms);
  return is_short ? transform_directly(frames_of(op), bins)
                  : fourier_composite(operands, one_sided);
}

}  // namespace

Value real_part(const Value& z) { return slice(z, z.rank() - 1, 0, 1); }

Value conjugate(const Value& z) { return z * (1 - cast(iota(2), DType::f64) * 2); }

Expr unique_bins(const Expr& length) { return floor_div(length, 2) + 1; }

Value fourier_transform(Context& context, const Value& z, bool one_sided) {
  return transform_of({z, chirp_factor(context, z.shape()[z.rank() - 2])}, one_sided);
}

Value framed_fourier_transform(Context& context, const Value& z, const Value& window,
                               const Expr& step, bool one_sided) {
  return transform_of({z, window, iota(step), chirp_factor(context, window.shape()[0])}, one_sided);
}

Value fourier_composite(const Values& operands, bool one_sided) {
  const bool is_framed = operands.size() > 2;
  const Value& signal = operands[0];
  is_framed ? require_rank(signal, 3, 3) : require_rank(signal, 2);
  for (const Value& list : rest_of(operands, 1)) require_rank(list, 1, 1);
  const Expr& parts = signal.shape().back();
  require_rule(signal.dtype() == DType::f64 && (parts == 1 || parts == 2), "dft", operands,
               "the signal must be f64, with 1 or 2 parts");
  if (!is_framed) return with_linear_rules(plain_transform(operands, one_sided), one_sided);
  return algorithm_composite(Algorithm::stft, operands, [&](const Values& given) {
    return fourier_composite({frames_of(fourier_operands(given)), given.back()}, one_sided);
  });
}

FourierOperands fourier_operands(const Values& operands) {
  const Value& signal = operands[0];
  if (operands.size() == 2) return {signal, signal.shape()[signal.rank() - 2]};
  return {signal, operands[1].shape()[0], operands[1], operands[2].shape()[0]};
}

}  // namespace plait::ops
