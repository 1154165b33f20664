// Convolutions and pools. ONNX has channels first, and the primitives have them last.

#include "formats/onnx/ops/window.hpp"

#include "formats/onnx/ops/table.hpp"
#include "ir/windows.hpp"

namespace plait::onnx {
namespace {

using ir::Window;
using ir::WindowAxis;

Integers per_axis(Call& call, std::string_view name, std::size_t count, std::int64_t lowest) {
  const Integers values = call.integers(name, Integers(count, lowest));
  require_length(values.size(), count, name);
  for (const std::int64_t value : values) {
    if (value < lowest) fail("{} must be at least {}, not {}", name, lowest, value);
  }
  return values;
}

std::string_view auto_pad(Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// The distance from a window's first position to just past its last.
Expr span_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// The window with its explicit padding.
Window stated_window(Call& call, const Shape& kernel) {
  const std::size_t count = kernel.size();
  const Integers strides = per_axis(call, "strides", count, 1);
  const Integers dilations = per_axis(call, "dilations", count, 1);
  Integers pads = per_axis(call, "pads", 2 * count, 0);
  if (auto_pad(call) != "NOTSET") pads.assign(pads.size(), 0);
  Window window;
  for (std::size_t i = 0; i < count; ++i) {
    window.push_back({kernel[i], strides[i], pads[i], pads[count + i], dilations[i]});
  }
  return window;
}

/// The window over `x`, which has channels last, with `auto_pad` settled.
Window padded_window(Call& call, const Value& x, const Shape& kernel) {
  require_length(kernel.size(), x.rank() - 2, "the kernel's shape");
  Window window = stated_window(call, kernel);
  if (!auto_pad(call).starts_with("SAME")) return window;
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Expr& extent = x.shape()[i + 1];
    const Expr total = (ceil_div(extent, axis.stride) - 1) * axis.stride + span_of(axis) - extent;
    // A negative total crops what no window reaches, and keeps the result's extent a plain form.
    axis.before = floor_div(max(total, 0) + (auto_pad(call) == "SAME_LOWER" ? 1 : 0), 2);
    axis.after = total - axis.before;
  }
  return window;
}

/// The spatial extents of weights in ONNX's layout.
Shape kernel_of(Call& call, const Value& weights, const Value& x) {
  require_rank(weights, x.rank(), x.rank());
  Shape kernel = extents_between(weights, 2, weights.rank());
  if (!call.has("kernel_shape")) return kernel;
  const Integers stated = per_axis(call, "kernel_shape", kernel.size(), 1);
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    call.require(Relation::equal, kernel[i], stated[i], "the weights' extent and kernel_shape");
  }
  return ir::to_shape(stated);
}

std::int64_t groups_of(Call& call) {
  const std::int64_t groups = call.integer("group", 1);
  if (groups < 1) fail("group must be positive, not {}", groups);
  return groups;
}

Value finish_conv(Call& call, Value y) {
  if (const auto bias = call.optional_input(2)) {
    require_rank(*bias, 1, 1);
    y = y + broadcast_to(*bias, y.shape());
  }
  return channels_first(y);
}

Value conv(Call& call) {
  const Value x = channels_last(call.float_input(0));
  const Value& weights = call.input(1);
  return finish_conv(call, ir::make(conv_of(call, x, weights), {x, kernel_first(weights)}));
}

Value conv_transpose(Call& call) {
  const Value x = channels_last(call.float_input(0));
  const Shape kernel = kernel_of(call, call.input(1), x);
  Window window = stated_window(call, kernel);
  const Integers extra = per_axis(call, "output_padding", kernel.size(), 0);
  const Integers wanted = per_axis(call, "output_shape", kernel.size(), 0);
  Shape extents;
  for (int i = 0; i < std::ssize(window); ++i) {
    WindowAxis& axis = window[i];
    const Expr spread_extent = x.shape()[i + 1] * axis.stride;
    const Expr full_extent = spread_extent - axis.stride + span_of(axis) + extra[i];
    if (call.has("output_shape") || auto_pad(call).starts_with("SAME")) {
      const Expr total = full_extent - (call.has("output_shape") ? wanted[i] : spread_extent);
      axis.before = floor_div(max(total, 0) + (auto_pad(call) == "SAME_UPPER" ? 0 : 1), 2);
      axis.after = total - axis.before;
    }
    axis.after = axis.after - extra[i];
    extents.push_back(input_extent(axis, x.shape()[i + 1]));
  }
  const Value weights = kernel_first(call.input(1));
  return finish_conv(call, ir::conv_transpose(x, weights, {window, groups_of(call)}, extents));
}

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

Value max_pool(Call& call) {
  call.ignore("storage_order");  // It concerns the second output, which is refused.
  const Value x = channels_last(call.input(0));
  const ir::Pool op{BinaryOp::max, with_overhang(call, pool_window(call, x))};
  return channels_first(ir::make(op, {x}));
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

}  // namespace

ir::Conv conv_of(Call& call, const Value& x, const Value& weights) {
  return {padded_window(call, x, kernel_of(call, weights, x)), groups_of(call)};
}

Value window_means(Call& call, const Value& x) {
  const Window stated = pool_window(call, x);
  const Window reach = with_overhang(call, stated);
  const Value sums = ir::make(ir::Pool{BinaryOp::add, reach}, {x});
  return sums / window_sizes(x, stated, reach, call.flag("count_include_pad"));
}

OpRows window_ops() {
  return {
      {"AveragePool", average_pool}, {"Conv", conv},        {"ConvTranspose", conv_transpose},
      {"LpPool", lp_pool},           {"MaxPool", max_pool},
  };
}

}  // namespace plait::onnx
