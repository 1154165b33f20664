#pragma once

// The parts of language and image models that have no parameters, beyond those of ops.hpp.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/ops.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <cstdint>
#include <optional>

namespace plait {

/// `x / sqrt(mean(x * x) + epsilon)` over `axes`.
PLAIT_API Tensor rms_norm(const Tensor& x, const Axes& axes, double epsilon = 0x1p-23,
                          Where where = Where::current());

struct RotaryOptions {
  /// Pair `i` turns by `position / base^(2i / rotated)`.
  double base = 10000;
  /// Whether a pair is two neighbours, as in GPT-J and in Llama's GGUF files. Otherwise it lies
  /// half of `rotated` apart, as in the Llama of Hugging Face's transformers.
  bool interleaved = false;
  /// How many features turn, from the first on. By default, all.
  std::optional<Size> rotated = std::nullopt;
  /// A list with each pair's angle for one position, in the place of those that `base` gives.
  std::optional<Tensor> frequencies = std::nullopt;
  PLAIT_FIELDS(base, interleaved, rotated, frequencies)
};

/// Rotary position embedding: turns pairs of the features along `width` by angles that grow with
/// `positions`. Those are integers or floats, and broadcast to `x` without that axis.
PLAIT_API Tensor rotary(const Tensor& x, const Operand& positions, AxisRef width,
                        const RotaryOptions& options = {});

/// Draws a position of `axis`, as i64, with the chances `softmax(logits, axis)`. The axis
/// disappears. A logit of minus infinity is never drawn.
PLAIT_API Tensor categorical(const Tensor& key, const Tensor& logits, AxisRef axis,
                             Where where = Where::current());

enum class Interpolation : std::uint8_t { nearest, linear, cubic };

/// As in PyTorch's `interpolate`.
struct InterpolateOptions {
  Interpolation mode = Interpolation::linear;
  /// Whether the centers of the outer pixels meet, and not their outer edges.
  bool align_corners = false;
  /// Whether the filter widens as much as an axis shrinks.
  bool antialias = false;
  PLAIT_FIELDS(mode, align_corners, antialias)
};

/// Resizes `axes` to `extents`.
PLAIT_API Tensor interpolate(const Tensor& x, const Axes& axes, const Sizes& extents,
                             const InterpolateOptions& options = {},
                             Where where = Where::current());

}  // namespace plait
