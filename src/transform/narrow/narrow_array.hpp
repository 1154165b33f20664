#pragma once

#include <plait/array.hpp>
#include <plait/narrow.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "transform/narrow/weight_channels.hpp"

namespace plait::transform {

/// An array, and what it is to become.
struct WideArray {
  Array value;
  Channels channels;
  WeightType type;
};

struct NarrowArray {
  /// For i4, as `Int4Blocks` has them and their scales.
  Array elements;
  /// For i8: an f32 for each channel. They broadcast to the shape of `elements`.
  std::optional<Array> scales;
  /// Sums over the finite elements of the wide array.
  double squared_error = 0;
  double squared_norm = 0;
  /// Why it cannot stand for the wide array; empty if it can.
  std::string obstacle = {};
};

inline bool is_integer(WeightType type) { return type == WeightType::i8 || type == WeightType::i4; }

/// The bytes of the elements and the scales that `wide` would have.
std::size_t narrow_bytes(const WideArray& wide);

/// Gives the results of a function for some arguments.
using Run = std::function<std::vector<Array>(const ir::Function&, const std::vector<Array>&)>;

/// Rounds each array to its type. For i8, the largest magnitude of a channel becomes 127.
std::vector<NarrowArray> narrow_arrays(const std::vector<WideArray>& arrays, const Run& run);

/// What the narrow `elements` of `wide` stand for, in its dtype and shape.
ir::Value widen(const ir::Value& elements, const std::optional<ir::Value>& scales,
                const WideArray& wide);

}  // namespace plait::transform
