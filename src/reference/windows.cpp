#include "reference/accumulate.hpp"
#include "reference/positions.hpp"
#include "reference/primitives.hpp"

namespace plait::reference {
namespace {

/// [batch, spatial...], the shape of an image without its channels.
Extents pixels_of(const Array& image) { return {image.shape().begin(), image.shape().end() - 1}; }

/// Calls `visit(output, tap, input)` for each pixel of `result` and each place in the kernel, with
/// row-major offsets. `input` is the pixel of `x` that is read, and is absent in the padding.
template <class Visit>
void for_each_tap(const ir::Window& window, const Call& call, const Array& result, Visit visit) {
  Extents kernel;
  Extents strides;
  Extents dilations;
  Extents before;
  for (const ir::WindowAxis& axis : window) {
    kernel.push_back(call.evaluate(axis.kernel));
    strides.push_back(call.evaluate(axis.stride));
    dilations.push_back(call.evaluate(axis.dilation));
    before.push_back(call.evaluate(axis.before));
  }
  const Extents inputs = pixels_of(call.operands[0]);
  Position source(inputs.size());
  for_each_position(pixels_of(result), [&](const Position& pixel, std::int64_t output) {
    for_each_position(kernel, [&](const Position& place, std::int64_t tap) {
      source[0] = pixel[0];
      for (std::size_t i = 0; i < window.size(); ++i) {
        source[i + 1] = pixel[i + 1] * strides[i] - before[i] + place[i] * dilations[i];
      }
      std::optional<std::int64_t> input;
      if (is_inside(source, inputs)) input = offset_of(source, inputs);
      visit(output, tap, input);
    });
  });
}

template <class Number>
void convolve(const ir::Conv& op, const Call& call, Array& result) {
  const auto x = unpack<Number>(call.operands[0]);
  const auto weights = unpack<Number>(call.operands[1]);
  const std::int64_t channels = call.operands[0].shape().back();
  const std::int64_t features = result.shape().back();
  const std::int64_t group_channels = channels / op.groups;
  const std::int64_t group_features = features / op.groups;

  std::vector<Number> sums(result.size(), 0);
  const auto add_tap = [&](std::int64_t output, std::int64_t tap,
                           std::optional<std::int64_t> input) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t first_feature = channel / group_channels * group_features;
      const std::int64_t row = tap * group_channels + channel % group_channels;
      const Number value = input ? x[*input * channels + channel] : 0;
      add_scaled(&sums[output * features + first_feature], value,
                 &weights[row * features + first_feature], group_features);
    }
  };
  if (channels > 0) for_each_tap(op.window, call, result, add_tap);
  pack(sums, result);
}

}  // namespace

void compute(const ir::Conv& op, const Call& call, Array& result) {
  if (is_float(result.dtype())) {
    convolve<double>(op, call, result);
  } else {
    convolve<std::uint64_t>(op, call, result);
  }
}

void compute(const ir::Pool& op, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  const std::int64_t channels = x.shape().back();
  std::vector<Accumulator> totals(result.size(), Accumulator(op.kind, x.dtype()));
  const auto include_tap = [&](std::int64_t output, std::int64_t /*tap*/,
                               std::optional<std::int64_t> input) {
    if (!input) return;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      totals[output * channels + channel].include(element(x, *input * channels + channel));
    }
  };
  for_each_tap(op.window, call, result, include_tap);
  for (std::int64_t i = 0; i < result.size(); ++i) set_element(result, i, totals[i].result());
}

}  // namespace plait::reference
