#include "transform/narrow/narrow_array.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <utility>

#include "ir/build.hpp"
#include "ops/quantization.hpp"
#include "transform/narrow/int4_blocks.hpp"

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

DType float_dtype(WeightType type) { return type == WeightType::f16 ? DType::f16 : DType::bf16; }

/// The elements, the squared error, the squared norm, and any scales. `given` holds `wide`.
std::vector<Value> narrowing_of(const Value& given, const WideArray& wide) {
  const Value x = cast(given, widened(given.dtype()));
  const auto measured = [&](const Value& elements, const std::optional<Value>& scales) {
    const Value change = cast(widen(elements, scales, wide), x.dtype()) - x;
    // Floats keep a NaN or an infinity. Integers cannot, which shows in the norm.
    std::vector results = {elements, sum_of_squares(change, x, 0),
                           sum_of_squares(x, x, scales ? std::nan("") : 0)};
    if (scales) results.push_back(*scales);
    return results;
  };
  if (!is_integer(wide.type)) return measured(cast(given, float_dtype(wide.type)), std::nullopt);
  const Value viewed = reshape(x, ir::to_shape(wide.channels.shape));
  if (wide.type == WeightType::i4) {
    const Int4Blocks blocks = round_to_int4(cast(viewed, DType::f32), wide.channels);
    return measured(blocks.bytes, blocks.scales);
  }
  const Value scales = scales_for(viewed, wide.channels.along);
  return measured(ops::quantize(viewed, scales, ir::scalar(DType::i8, 0)), scales);
}

std::string obstacle_to(const NarrowArray& narrow, WeightType type) {
  if (std::isnan(narrow.squared_norm)) return "it has a NaN or an infinity";
  if (!std::isfinite(narrow.squared_error)) {
    return fmt::format("it has values that are too large for {}", to_string(type));
  }
  // Rounding errs by half a step, unless values underflow.
  const double step = is_integer(type) ? 0.5 : traits(float_dtype(type)).epsilon;
  if (narrow.squared_error <= step * step * narrow.squared_norm) return "";
  return fmt::format("its values are too small for {}", to_string(type));
}

}  // namespace

std::size_t narrow_bytes(const WideArray& wide) {
  if (!is_integer(wide.type)) return wide.value.size() * byte_size(float_dtype(wide.type));
  const std::size_t length = wide.channels.length();
  const std::size_t channels = wide.value.size() / length;
  if (wide.type == WeightType::i8) return channels * (length + byte_size(DType::f32));
  const std::size_t blocks = (length + int4_block - 1) / int4_block;
  return channels * ((length + 1) / 2 + blocks * byte_size(DType::bf16));
}

std::vector<NarrowArray> narrow_arrays(const std::vector<WideArray>& arrays, const Run& run) {
  if (arrays.empty()) return {};
  std::vector<Array> arguments;
  std::vector<Value> parameters;
  std::vector<Value> results;
  for (const WideArray& wide : arrays) {
    arguments.push_back(wide.value);
    parameters.push_back(ir::parameter("", {wide.value.dtype(), ir::to_shape(wide.value.shape())}));
    results = ir::joined(std::move(results), narrowing_of(parameters.back(), wide));
  }
  const std::vector<Array> outputs = run({parameters, results}, arguments);

  std::vector<NarrowArray> narrowed;
  auto output = outputs.begin();
  for (const WideArray& wide : arrays) {
    NarrowArray& narrow = narrowed.emplace_back();
    narrow.elements = *output++;
    narrow.squared_error = element(*output++, 0).to_double();
    narrow.squared_norm = element(*output++, 0).to_double();
    if (is_integer(wide.type)) narrow.scales = *output++;
    narrow.obstacle = obstacle_to(narrow, wide.type);
  }
  return narrowed;
}

Value widen(const Value& elements, const std::optional<Value>& scales, const WideArray& wide) {
  if (!scales) return cast(elements, wide.value.dtype());
  const Value weights =
      wide.type == WeightType::i4
          ? widen_int4({elements, *scales}, wide.channels)
          : ir::make(ir::Dequantize{"i8", elements.shape().back()}, {elements, *scales});
  return reshape(cast(weights, wide.value.dtype()), ir::to_shape(wide.value.shape()));
}

}  // namespace plait::transform
