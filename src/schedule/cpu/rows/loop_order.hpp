#pragma once

#include <vector>

#include "schedule/cpu/rows/streams.hpp"

namespace plait::schedule::cpu {

/// The loops of a kernel that reduces rows. Vectors run either across rows or along them.
struct LoopOrder {
  Nest rows;
  /// For each of the kernel's domains.
  std::vector<Nest> domains;
  /// For short rows: the loop along them, if a tile of them is transposed so that each is a lane.
  std::optional<Loop> transposed;
};

LoopOrder choose_loops(const KernelWriter& writer, const std::vector<Stream>& streams);

}  // namespace plait::schedule::cpu
