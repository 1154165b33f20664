// Pools over windows.

#include <ranges>

#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/windows.hpp"

namespace plait::onnx {
namespace {

Window pool_window(Call& call, const Value& x) {
  return padded_window(call, x, ir::to_shape(call.integers("kernel_shape")));
}

/// With `ceil_mode`, a last window may hang past the padding, if it starts before that padding.
Window with_overhang(Call& call, Window window) {
  if (!call.flag("ceil_mode") || auto_pad(call) != "NOTSET") return window;
  for (WindowAxis& axis : window) {
    axis.after = min(axis.after + axis.stride - 1, span_of(axis) - 1);
  }
  return window;
}

/// The row-major position of each window's first maximum, within its channel. NaN is the greatest.
Value positions_of_maxima(const Value& x, const Window& window, const Value& maxima) {
  const Shape spatial = ir::spatial_extents(x.shape());
  const Value none = ir::from_extent(product(spatial));
  const Value positions =
      reshape(ir::iota(product(spatial)), ir::joined(ir::joined({1}, spatial), {1}));
  AxisList kernel_axes(window.size());
  for (int i = 0; i < std::ssize(window); ++i) kernel_axes[i] = 2 * i + 2;
  const Value covered = patches(x, window, like(x, 0));
  const Value wins = equal(covered, unsqueeze(maxima, kernel_axes)) | is_nan(covered);
  return reduce(BinaryOp::min, select(wins, patches(positions, window, none), none), kernel_axes);
}

Value to_column_major(Value position, const Shape& extents) {
  Value turned = ir::from_extent(0);
  for (const Expr& extent : extents | std::views::reverse) {
    const Value size = ir::from_extent(extent);
    turned = turned * size + binary(BinaryOp::rem, position, size);
    position = position / size;
  }
  return turned;
}

Values max_pool(Call& call) {
  const Value x = channels_last(call.input(0));
  const Window window = with_overhang(call, pool_window(call, x));
  const Value maxima = ir::make(ir::Pool{BinaryOp::max, window}, {x});
  const bool is_column_major = call.flag("storage_order");
  if (call.output_count() < 2) return {channels_first(maxima)};

  const Shape spatial = ir::spatial_extents(x.shape());
  Value positions = channels_first(positions_of_maxima(x, window, maxima));
  if (is_column_major) positions = to_column_major(positions, spatial);
  const Shape planes = ir::joined(extents_between(positions, 0, 2), Shape(spatial.size(), 1));
  const Value starts =
      reshape(ir::iota(product(planes)), planes) * ir::from_extent(product(spatial));
  return {channels_first(maxima), starts + positions};
}

/// How many positions of each window of `reach` count: those in `x`, and with `include_padding`
/// those in the padding of `stated`, but never the overhang.
Value window_sizes(const Value& x, const Window& stated, Window reach, bool include_padding) {
  Shape shape(x.rank(), 1);
  Expr full_size = 1;
  bool all_full = true;
  for (std::size_t i = 0; i < reach.size(); ++i) {
    shape[i + 1] = x.shape()[i + 1];
    if (include_padding) {
      shape[i + 1] = shape[i + 1] + stated[i].before + stated[i].after;
      reach[i].before = 0;
      reach[i].after = reach[i].after - stated[i].after;
    }
    full_size = full_size * reach[i].kernel;
    all_full = all_full && reach[i].before == 0 && reach[i].after == 0;
  }
  if (all_full) return ir::constant(Scalar::from_integer(x.dtype(), full_size.offset()));
  return ir::make(ir::Pool{BinaryOp::add, reach}, {broadcast_to(like(x, 1), shape)});
}

Value average_pool(Call& call) {
  const Value x = channels_last(widen(call.float_input(0)));
  return channels_first(cast(window_means(call, x), call.input(0).dtype()));
}

Value lp_pool(Call& call) {
  const Value x = channels_last(widen(call.float_input(0)));
  const auto p = static_cast<double>(call.integer("p", 2));
  const ir::Pool op{BinaryOp::add, with_overhang(call, pool_window(call, x))};
  return channels_first(cast(norm_root(ir::make(op, {pow(abs(x), p)}), p), call.input(0).dtype()));
}

/// The indices are row-major positions in the result, as they were in the input of the MaxPool.
Value max_unpool(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 3);
  require_shape(call, call.input(1), x.shape(), "the indices");
  const Window window = pool_window(call, channels_last(x));
  Shape shape = x.shape();
  for (std::size_t i = 0; i < window.size(); ++i) {
    shape[i + 2] = input_extent(window[i], shape[i + 2]);
  }
  if (const auto stated = call.optional_input(2)) shape = call.extents(*stated, "output_shape");
  require_length(shape.size(), x.rank(), "output_shape");
  const Shape flat = {x.type().elements()};
  const Value scattered = ir::make(
      ir::Scatter{0, std::nullopt},
      {ir::zeros({x.dtype(), {product(shape)}}), reshape(call.input(1), flat), reshape(x, flat)});
  return reshape(scattered, shape);
}

}  // namespace

Value window_means(Call& call, const Value& x) {
  const Window stated = pool_window(call, x);
  const Window reach = with_overhang(call, stated);
  const Value sums = ir::make(ir::Pool{BinaryOp::add, reach}, {x});
  return sums / window_sizes(x, stated, reach, call.flag("count_include_pad"));
}

OpRows pooling_ops() {
  return {
      {"AveragePool", average_pool},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace plait::onnx
