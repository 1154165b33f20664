#pragma once

// What a kernel waits for: the values that it reads, and the symbols that it needs.
//
//     count = sum(mask)             the kernel of `rows` reads nothing of `count`, but it
//     n = to_extent(count)          needs n, so it depends on the kernel of `count`
//     rows = iota(n) * 2

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "schedule/fusion/fusion.hpp"
#include "schedule/plan/assembly.hpp"

namespace plait::schedule {

class Dependencies {
 public:
  Dependencies(const ir::Function& function, const Fusion& fusion, const Assembly& assembly);

  /// The stored values that must be complete before `kernel` runs.
  [[nodiscard]] std::vector<Value> of(const Kernel& kernel) const;

 private:
  /// For each symbol that the function binds, the value that the host takes it from.
  std::map<Symbol, Value> sources_;
  /// Those of them that a node needs, with the nodes that are computed on the way to it.
  std::unordered_map<const ir::Node*, std::set<Symbol>> needed_;
};

}  // namespace plait::schedule
