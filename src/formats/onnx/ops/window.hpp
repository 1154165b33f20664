#pragma once

// What the quantized convolutions and pools share with the plain ones. ONNX has channels first,
// and the primitives have them last.

#include "formats/onnx/ops/formula.hpp"

namespace plait::onnx {

inline Value channels_last(const Value& x) {
  require_rank(x, 3);
  return move_axis(x, 1, x.rank() - 1);
}

inline Value channels_first(const Value& x) { return move_axis(x, x.rank() - 1, 1); }

/// Weights in ONNX's layout, as `ir::Conv` takes them.
inline Value kernel_first(const Value& weights) {
  return permute(weights, ir::joined(ir::axis_range(2, weights.rank()), {1, 0}));
}

/// What the attributes of a Conv say. `x` has channels last, and `weights` have ONNX's layout.
ir::Conv conv_of(Call& call, const Value& x, const Value& weights);

/// The means that the attributes of an AveragePool ask for. `x` has channels last.
Value window_means(Call& call, const Value& x);

}  // namespace plait::onnx
