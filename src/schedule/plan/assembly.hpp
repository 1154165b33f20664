#pragma once

// A concat or a pad that must be stored costs no copy if each part is computed into its place.

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/function.hpp"
#include "schedule/index_map.hpp"

namespace plait::schedule {

struct Assembly {
  /// The concats that no kernel computes.
  std::unordered_set<Value> wholes;
  /// For each of their operands, the whole's element at which it starts.
  std::unordered_map<Value, Element> corners;

  /// The same element, in the value that has memory of its own.
  [[nodiscard]] Element locate(Element element) const;
  /// Those that must start kernels: the wholes and their parts.
  [[nodiscard]] std::vector<Value> roots() const;
};

/// `function`, in which the pads that are worth it are concats with their borders, and each part of
/// an assembled concat has no other use. Results are left alone unless `assemble_results`.
ir::Function assemble_in_place(const ir::Function& function, bool assemble_results,
                               Assembly& assembly);

}  // namespace plait::schedule
