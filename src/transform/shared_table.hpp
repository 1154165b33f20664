#pragma once

#include "ir/node.hpp"

namespace plait::transform {

/// A gather that reads a broadcast `table` before the broadcast, with the axes that share it merged
/// into `axis`. On axis 1:
///
///     gather(expand(f32[1, V], [B, V]), i64[B, N])
///     becomes   reshape(gather(f32[V], i64[B * N]), [B, N])
///
/// Its transpose then fills one table, and not one for each copy.
ir::Value gather_from_source(const ir::Value& table, const ir::Value& indices, int axis);

}  // namespace plait::transform
