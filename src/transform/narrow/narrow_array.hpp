#pragma once

#include <plait/array.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "transform/narrow/weight_channels.hpp"

namespace plait::transform {

struct WideArray {
  Array value;
  Channels channels;
};

struct NarrowArray {
  Array elements;
  /// For i8: an f32 for each channel. They broadcast to the shape of `elements`.
  std::optional<Array> scales;
  /// Sums over the finite elements of the wide array.
  double squared_error = 0;
  double squared_norm = 0;
  /// Why it cannot stand for the wide array; empty if it can.
  std::string obstacle = {};
};

/// The bytes of the elements and the scales that `wide` would have as `dtype`.
std::size_t narrow_bytes(const WideArray& wide, DType dtype);

/// Gives the results of a function for some arguments.
using Run = std::function<std::vector<Array>(const ir::Function&, const std::vector<Array>&)>;

/// Rounds each array to f16, bf16 or i8. The largest magnitude of a channel becomes 127.
std::vector<NarrowArray> narrow_arrays(const std::vector<WideArray>& arrays, DType dtype,
                                       const Run& run);

/// The value of the type `wide` that narrow `elements` stand for.
ir::Value widen(const ir::Value& elements, const std::optional<ir::Value>& scales,
                const ir::Type& wide);

}  // namespace plait::transform
