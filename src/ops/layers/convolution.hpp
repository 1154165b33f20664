#pragma once

// Convolutions beyond `ir::Conv`.

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

/// `y`, which has channels last, plus a `bias` for each if there is one.
Value plus_bias(const Value& y, const std::optional<Value>& bias);

/// The transpose of the convolution `op`, with operands as for `ir::conv_transpose`. Its spatial
/// extents are the least that `op` turns into those of `x`, so PyTorch's `output_padding` is so
/// much less padding at the end. An infinite input reaches only the outputs under the kernel.
Value transposed_conv(const Value& x, const Value& weights, const ir::Conv& op);

struct CausalConv {
  /// [channels, 1, kernel] and [channels].
  Value weights;
  std::optional<Value> bias = std::nullopt;
  Expr dilation = 1;
};

struct CausalConvResult {
  Value output;
  /// The last inputs, which are the next call's `past`.
  Value history;
};

/// A depthwise convolution of [batch, channels, length] that looks only back. `past` has the
/// `(kernel - 1) * dilation` inputs before those, which are zeros by default.
CausalConvResult causal_conv(Context& context, const Value& x, const CausalConv& layer,
                             const std::optional<Value>& past);

}  // namespace plait::ops
