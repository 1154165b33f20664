#pragma once

#include <optional>

#include "ir/types/type.hpp"

namespace plait::optimize {

/// A permute and then a reshape, done as `permute(reshape(permute(x, before), shape), after)`.
struct SwappedReshape {
  /// Brings together the axes that the reshape merges, and moves as little else as it can.
  ir::AxisList before;
  ir::Shape shape;
  ir::AxisList after;
};

/// Moves a permute by `order` of a tensor of shape `source` behind the reshape to `target` that
/// follows it. Gives nothing if the shapes are empty or are equal in size only at run time.
std::optional<SwappedReshape> swap_permute_and_reshape(const ir::Shape& source,
                                                       const ir::AxisList& order,
                                                       const ir::Shape& target);

}  // namespace plait::optimize
