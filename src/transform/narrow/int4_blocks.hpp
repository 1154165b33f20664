#pragma once

#include "ir/node.hpp"
#include "transform/narrow/weight_channels.hpp"

namespace plait::transform {

/// The weights that share a scale. With 16 bits for the scale, a weight takes 4.5.
inline constexpr std::int64_t int4_block = 32;

/// A tensor in the format `u4`. Each channel is a row, whichever way the tensor lies, since that is
/// the order in which a product and a gather read the codes.
struct Int4Blocks {
  /// u8: [the axes that tell channels apart..., two codes to a byte].
  ir::Value bytes;
  /// bf16, which has the range of f32: [the same axes..., blocks]. They may be negative.
  ir::Value scales;
};

/// Rounds the f32 `x`, which has the shape of `channels`, with the scale that suits each block
/// best.
Int4Blocks round_to_int4(const ir::Value& x, const Channels& channels);

/// The f32 weights, in the shape of `channels`.
ir::Value widen_int4(const Int4Blocks& blocks, const Channels& channels);

}  // namespace plait::transform
