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
  const ops::Surplus surplus =
      auto_pad(call) == "SAME_LOWER" ? ops::Surplus::before : ops::Surplus::after;
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i] = ops::with_same_padding(window[i], x.shape()[i + 1], surplus);
  }
  return window;
}

}  // namespace plait::onnx
