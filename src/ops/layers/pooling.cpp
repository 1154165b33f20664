#include "ops/layers/pooling.hpp"

#include "ir/windows.hpp"
#include "ops/formula.hpp"
#include "ops/layers/window.hpp"
#include "ops/math/reduction.hpp"

namespace plait::ops {
namespace {

Value sum_pool(const Value& x, const Window& window) {
  return make(Pool{BinaryOp::add, window}, {x});
}

/// How many positions of each window of `reach` count: those in `x`, and with `counts_padding`
/// those in the padding of `stated`.
Value window_sizes(const Value& x, const Window& stated, Window reach, bool counts_padding) {
  Shape shape(x.rank(), 1);
  Expr full_size = 1;
  bool all_full = true;
  for (std::size_t i = 0; i < reach.size(); ++i) {
    shape[i + 1] = x.shape()[i + 1];
    if (counts_padding) {
      shape[i + 1] = shape[i + 1] + stated[i].before + stated[i].after;
      reach[i].before = 0;
      reach[i].after = reach[i].after - stated[i].after;
    }
    full_size = full_size * reach[i].kernel;
    all_full = all_full && reach[i].before == 0 && reach[i].after == 0;
  }
  if (!all_full) return sum_pool(broadcast_to(like(x, 1), shape), reach);
  return full_size.constant() ? constant(Scalar::from_integer(x.dtype(), full_size.offset()))
                              : cast(from_extent(full_size), x.dtype());
}

/// The low bits of a key, which hold a position.
constexpr std::int64_t position_mask = (std::int64_t{1} << 32) - 1;

/// Integers within an i32 that are ordered as the elements of `x` are, with NaN the greatest.
Value ranks_of(const Value& x) {
  if (!is_float(x.dtype())) return x;
  const Value greatest = constant(traits(DType::i32).highest);
  const Value bits = bitcast(widen(x) + 0.0, DType::i32);  // Which turns -0 into 0.
  return select(is_nan(x), greatest, select(bits < 0, bits ^ greatest, bits));
}

/// Each element's rank and position make one key, so that one more pool finds the winners.
Value positions_by_keys(const Value& x, const Window& window, const Value& places) {
  const Value mask = from_extent(position_mask);
  const Value high = binary(BinaryOp::shift_left, cast(ranks_of(x), DType::i64), from_extent(32));
  return mask - (max_pool(high | (mask - places), window) & mask);
}

}  // namespace

Value max_pool(const Value& x, const Window& window) {
  return make(Pool{BinaryOp::max, window}, {x});
}

Value max_pool_positions(Context& context, const Value& x, const Window& window,
                         const Value& maxima) {
  const Shape spatial = spatial_extents(x.shape());
  const Value none = from_extent(product(spatial));
  const Value places = reshape(iota(product(spatial)), joined(joined({1}, spatial), {1}));
  // A narrow element and its position fit one i64 key. Others are compared with their maximum.
  if (byte_size(x.dtype()) < 4 || x.dtype() == DType::f32) {
    context.require(Relation::less_equal, product(spatial), position_mask,
                    "the positions of a channel");
    return min(positions_by_keys(x, window, places), none);
  }
  AxisList kernel_axes(window.size());
  for (int i = 0; i < std::ssize(window); ++i) kernel_axes[i] = 2 * i + 2;
  const Value covered = patches(x, window, like(x, 0));
  const Value wins = equal(covered, unsqueeze(maxima, kernel_axes)) | is_nan(covered);
  return reduce(BinaryOp::min, select(wins, patches(places, window, none), none), kernel_axes);
}

Value max_unpool(const Value& x, const Value& positions, const Shape& shape) {
  const Value empty = zeros({x.dtype(), {product(shape)}});
  const Value places = reshape(positions, {x.type().elements()});
  return reshape(make(Scatter{0, std::nullopt}, {empty, places, as_list(x)}), shape);
}

Value average_pool(const Value& x, const Window& window, const Averaging& options) {
  const Window reach = options.overhangs ? with_overhang(window) : window;
  return widely(x, [&](const Value& v) {
    const Value sums = sum_pool(v, reach);
    return sums / window_sizes(v, window, reach, options.counts_padding);
  });
}

Value lp_pool(const Value& x, const Window& window, double p) {
  return widely(x, [&](const Value& v) { return norm_root(sum_pool(pow(abs(v), p), window), p); });
}

}  // namespace plait::ops
