#include "ops/math/signal.hpp"

#include <numbers>

#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/math/elementary.hpp"
#include "ops/math/fourier.hpp"

namespace plait::ops {
namespace {

Value precise(const Value& x) { return cast(x, DType::f64); }

/// In f64, with a number of parts that is known.
Value signal_numbers(Context& context, const Value& x) {
  require_rank(x, 2);
  context.require(Relation::equal_or_one, x.shape().back(), 2, "the parts of each number");
  return x.shape().back() == 1 ? precise(x) : with_extent(precise(x), x.rank() - 1, 2);
}

Value signal_of(Context& context, Value spectrum, bool one_sided) {
  const Expr length = spectrum.shape()[spectrum.rank() - 2];
  if (one_sided) {
    // A bin below the middle also stands for its mirror image, which adds the same real part.
    const Value bin = along(iota(length), 0, 2);
    const Value mirror = from_extent(length) - bin;
    const Value has_mirror = (bin > 0) & (bin < mirror);
    spectrum = select(bin > mirror, like(spectrum, 0), spectrum * (precise(has_mirror) + 1));
  }
  const bool is_real = spectrum.shape().back() == 1;
  const Value sums = fourier_transform(context, is_real ? spectrum : conjugate(spectrum));
  return (one_sided ? real_part(sums) : conjugate(sums)) / precise(from_extent(length));
}

}  // namespace

Value dft(Context& context, const Value& x, int axis, const DftOptions& options) {
  const auto& [inverse, one_sided, stated] = options;
  const Value numbers = signal_numbers(context, x);
  const Expr& given = x.shape()[axis];
  const Expr length = stated.value_or(inverse && one_sided ? 2 * (given - 1) : given);
  const Value z = move_axis(with_extent(numbers, axis, length), axis, x.rank() - 2);
  const Value y =
      inverse ? signal_of(context, z, one_sided) : fourier_transform(context, z, one_sided);
  return cast(move_axis(y, x.rank() - 2, axis), x.dtype());
}

Value stft(Context& context, const Value& signal, const StftOptions& options) {
  const auto& [length, step, window, one_sided] = options;
  const Value weights =
      window ? reshape(precise(*window), {length}) : full({length}, traits(DType::f64).one);
  const Value x = signal_numbers(context, signal);
  return cast(framed_fourier_transform(context, x, weights, step, one_sided), signal.dtype());
}

Value cosine_window(const CosineWindow& window, const Expr& size, bool periodic) {
  const Value period = precise(from_extent(periodic ? size : size - 1));
  const Value cosine = unary(UnaryOp::cos, precise(iota(size)) * (2 * std::numbers::pi) / period);
  return window.a - cosine * window.b + (cosine * cosine * 2 - 1) * window.c;
}

Value mel_filters(const Expr& bands, const Expr& length, const MelRange& range) {
  constexpr double knee_hertz = 700;
  const Value lowest = log1p(precise(range.lowest_hertz) / knee_hertz);
  const Value highest = log1p(precise(range.highest_hertz) / knee_hertz);
  const Value step = (highest - lowest) / precise(from_extent(bands + 2));
  const Value hertz = expm1(precise(iota(bands + 2)) * step + lowest) * knee_hertz;
  const Value corners =
      floor(precise(from_extent(length + 1)) * hertz / precise(range.sample_rate));

  const Value left = slice(corners, 0, 0, bands);
  const Value peak = slice(corners, 0, 1, bands);
  const Value right = slice(corners, 0, 2, bands);
  const Value bin = along(precise(iota(unique_bins(length))), 0, 2);
  const Value drop =
      select(bin < peak, (peak - bin) / max(peak - left, 1), (bin - peak) / max(right - peak, 1));
  return max(1 - drop, 0);
}

}  // namespace plait::ops
