#pragma once

#include <vector>

#include "schedule/emit/nest.hpp"
#include "target/target.hpp"

namespace plait::schedule::cpu {

/// The loops of a kernel without an anchor. Vectors run either across rows or along them.
struct LoopOrder {
  Nest rows;
  /// For each of the kernel's domains.
  std::vector<Nest> domains;
};

LoopOrder choose_loops(const Kernel& kernel, const Target& target);

}  // namespace plait::schedule::cpu
