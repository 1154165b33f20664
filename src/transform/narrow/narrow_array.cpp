#include "transform/narrow/narrow_array.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <utility>

#include "ir/build.hpp"
#include "ops/quantization.hpp"

namespace plait::transform {
namespace {

using ir::Value;

/// -128 is left out, so that the range is symmetric.
constexpr double largest_level = 127;

/// Never 0, nor so small that it has lost its precision.
Value scales_for(const Value& x, const ir::AxisList& along) {
  const Value magnitudes = unary(UnaryOp::abs, cast(x, DType::f32));
  const Value largest = reduce(BinaryOp::max, magnitudes, along, true);
  return binary(BinaryOp::max, largest / like(largest, largest_level),
                like(largest, std::numeric_limits<float>::min()));
}

/// Over the positions where `x` is finite; each other one adds `otherwise`.
Value sum_of_squares(const Value& terms, const Value& x, double otherwise) {
  const Value is_finite = compare(CompareOp::less, unary(UnaryOp::abs, x),
                                  like(x, std::numeric_limits<double>::infinity()));
  const Value wide = cast(select(is_finite, terms, like(terms, otherwise)), DType::f64);
  return reduce(BinaryOp::add, wide * wide, ir::axis_range(0, x.rank()));
}

/// The elements, the squared error, the squared norm, and any scales.
std::vector<Value> narrowing_of(const Value& wide, const Channels& channels, DType dtype) {
  const Value x = cast(wide, widened(wide.dtype()));
  const auto measured = [&](const Value& elements, const std::optional<Value>& scales) {
    const Value change = cast(widen(elements, scales, wide.type()), x.dtype()) - x;
    // Floats keep a NaN or an infinity. Integers cannot, which shows in the norm.
    return std::vector{elements, sum_of_squares(change, x, 0),
                       sum_of_squares(x, x, scales ? std::nan("") : 0)};
  };
  if (is_float(dtype)) return measured(cast(wide, dtype), std::nullopt);
  const Value viewed = reshape(x, ir::to_shape(channels.shape));
  const Value scales = scales_for(viewed, channels.along);
  return ir::joined(measured(ops::quantize(viewed, scales, ir::scalar(dtype, 0)), scales),
                    {scales});
}

std::string obstacle_to(const NarrowArray& narrow) {
  const DType dtype = narrow.elements.dtype();
  if (std::isnan(narrow.squared_norm)) return "it has a NaN or an infinity";
  if (!std::isfinite(narrow.squared_error)) {
    return fmt::format("it has values that are too large for {}", to_string(dtype));
  }
  // Rounding errs by half a step, unless values underflow.
  const double step = is_float(dtype) ? traits(dtype).epsilon : 0.5;
  if (narrow.squared_error <= step * step * narrow.squared_norm) return "";
  return fmt::format("its values are too small for {}", to_string(dtype));
}

}  // namespace

std::size_t narrow_bytes(const WideArray& wide, DType dtype) {
  const std::int64_t scales = is_float(dtype) ? 0 : wide.value.size() / wide.channels.length();
  return wide.value.size() * byte_size(dtype) + scales * byte_size(DType::f32);
}

std::vector<NarrowArray> narrow_arrays(const std::vector<WideArray>& arrays, DType dtype,
                                       const Run& run) {
  if (arrays.empty()) return {};
  std::vector<Array> arguments;
  std::vector<Value> parameters;
  std::vector<Value> results;
  for (const auto& [value, channels] : arrays) {
    arguments.push_back(value);
    parameters.push_back(ir::parameter("", {value.dtype(), ir::to_shape(value.shape())}));
    results = ir::joined(std::move(results), narrowing_of(parameters.back(), channels, dtype));
  }
  const std::vector<Array> outputs = run({parameters, results}, arguments);

  std::vector<NarrowArray> narrowed(arrays.size());
  auto output = outputs.begin();
  for (NarrowArray& narrow : narrowed) {
    narrow.elements = *output++;
    narrow.squared_error = element(*output++, 0).to_double();
    narrow.squared_norm = element(*output++, 0).to_double();
    if (!is_float(dtype)) narrow.scales = *output++;
    narrow.obstacle = obstacle_to(narrow);
  }
  return narrowed;
}

Value widen(const Value& elements, const std::optional<Value>& scales, const ir::Type& wide) {
  if (!scales) return cast(elements, wide.dtype);
  const ir::Dequantize op = {.format = "i8", .length = elements.shape().back()};
  return reshape(cast(ir::make(op, {elements, *scales}), wide.dtype), wide.shape);
}

}  // namespace plait::transform
