// Pools over windows.

#include "ops/layers/pooling.hpp"

#include <ranges>

#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/windows.hpp"

namespace plait::onnx {
namespace {

Window pool_window(Call& call, const Value& x) {
  return padded_window(call, x, ir::to_shape(call.integers("kernel_shape")));
}

bool overhangs(Call& call) { return call.flag("ceil_mode") && auto_pad(call) == "NOTSET"; }

Window reached_window(Call& call, const Value& x) {
  const Window window = pool_window(call, x);
  return overhangs(call) ? ops::with_overhang(window) : window;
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
  const Window window = reached_window(call, x);
  const Value maxima = ops::max_pool(x, window);
  const bool is_column_major = call.flag("storage_order");
  if (call.output_count() < 2) return {channels_first(maxima)};

  const Shape spatial = ir::spatial_extents(x.shape());
  Value positions = channels_first(ops::max_pool_positions(call, x, window, maxima));
  if (is_column_major) positions = to_column_major(positions, spatial);
  const Shape planes = ir::joined(extents_between(positions, 0, 2), Shape(spatial.size(), 1));
  const Value starts =
      reshape(ir::iota(product(planes)), planes) * ir::from_extent(product(spatial));
  return {channels_first(maxima), starts + positions};
}

Value average_pool(Call& call) {
  const Value x = channels_last(widen(call.float_input(0)));
  return channels_first(cast(window_means(call, x), call.input(0).dtype()));
}

Value lp_pool(Call& call) {
  const Value x = channels_last(widen(call.float_input(0)));
  const auto p = static_cast<double>(call.integer("p", 2));
  return channels_first(cast(ops::lp_pool(x, reached_window(call, x), p), call.input(0).dtype()));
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
  return ops::max_unpool(x, call.input(1), shape);
}

}  // namespace

Value window_means(Call& call, const Value& x) {
  return ops::average_pool(
      x, pool_window(call, x),
      {.counts_padding = call.flag("count_include_pad"), .overhangs = overhangs(call)});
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
