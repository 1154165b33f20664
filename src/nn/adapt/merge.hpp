#pragma once

#include <plait/array.hpp>

#include <functional>
#include <vector>

#include "formats/onnx/weights/write.hpp"
#include "nn/adapt/adapters.hpp"

namespace plait::adapt {

struct Merged {
  /// The new values of the weights into which adapters go. All at once, they would be as large as
  /// the model.
  onnx::DeferredWeights weights;
  /// The other adapters, which must stay nodes of their own.
  Adapters kept;
};

/// Adds `b @ a * scale` to each matrix that can hold it: not to a quantized or a shared one, and to
/// one in f16 or bf16 only if rounding loses little of the change, or the output has no other place
/// for it, which `can_be_kept` tells.
Merged merge(const Adapters& adapters, const Model& model,
             const std::function<bool(const LinearLayer&)>& can_be_kept);

}  // namespace plait::adapt
