#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// How the elements of a tensor fall into channels. A channel is what goes into one output of a
/// product, or one row of a table.
struct Channels {
  /// The tensor's shape, or another with as many elements.
  std::vector<std::int64_t> shape;
  /// The axes along which a channel runs. The others tell the channels apart.
  ir::AxisList along;

  [[nodiscard]] std::int64_t length() const;
};

struct WeightChannels {
  ir::NodePtr constant;
  Channels channels;
};

/// The constants that products multiply, and then those that are gathered from, in `f` and its
/// regions. They are found through moves and casts of floats. One may be listed more than once.
std::vector<WeightChannels> find_weight_channels(const ir::Function& f);

}  // namespace plait::transform
