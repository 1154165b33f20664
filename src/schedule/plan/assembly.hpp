#pragma once

// A concat or a pad that must be stored costs no copy if each part is computed into its place.

#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "ir/function.hpp"
#include "schedule/index_map.hpp"

namespace plait::schedule {

struct Assembly {
  /// The concats that no kernel computes.
  std::unordered_set<Value> wholes;
  /// For each of their operands, the whole's element at which it starts.
  std::unordered_map<Value, Element> corners;
  /// For a whole of very many extents, the symbols in those corners. The host works them out, in
  /// order, before it launches a part.
  std::unordered_map<Value, std::vector<std::pair<Symbol, Expr>>> starts;

  /// The same element, in the value that has memory of its own.
  [[nodiscard]] Element locate(Element element) const;
  /// Those that must start kernels: the wholes and their parts.
  [[nodiscard]] std::vector<Value> roots() const;
};

/// `given`, in which the pads that are worth it are concats with their borders. A part of an
/// assembled concat has no other use, unless it is a concat of a growing series. No result is
/// assembled in the caller's memory unless `assemble_results`.
ir::Function assemble_in_place(const ir::Function& given, bool assemble_results,
                               Assembly& assembly);

}  // namespace plait::schedule
