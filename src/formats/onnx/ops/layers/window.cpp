#include "formats/onnx/ops/layers/window.hpp"

namespace plait::onnx {

Integers per_axis(Call& call, std::string_view name, std::size_t count, std::int64_t lowest) {
  Integers values = call.integers(name, Integers{});
  // Some exporters write an empty list for an attribute that they leave unset.
  if (values.empty()) values.assign(count, lowest);
  require_length(values.size(), count, name);
  for (const std::int64_t value : values) {
    if (value < lowest) fail("{} must be at least {}, not {}", name, lowest, value);
  }
  return values;
}

std::string_view auto_pad(Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Expr span_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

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

}  // namespace plait::onnx
