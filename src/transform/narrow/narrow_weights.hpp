#pragma once

#include <plait/narrow.hpp>

#include <vector>

#include "formats/plait_file/file.hpp"
#include "transform/narrow/narrow_array.hpp"

namespace plait::transform {

struct NarrowedContents {
  plait_file::Contents contents;
  /// As in `Narrowed`.
  std::vector<NarrowedWeight> weights = {};
  double error = 0;
};

/// Replaces each large float constant that a product or a gather reads by a cast of an f16 or a
/// bf16 one, or by a `Dequantize` of integers:
///
///     x @ w   becomes, for i4,   x @ transpose(dequantize_weights<u4, 32>(w, w.scale))
///
/// Skips the weights that are not trainable, since they decide a shape or a quantization.
NarrowedContents narrow_weights(const plait_file::Contents& contents, const Narrowing& narrowing,
                                const Run& run);

}  // namespace plait::transform
