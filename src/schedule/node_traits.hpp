#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/function.hpp"

namespace plait::schedule {

/// A contraction, convolution or pool: an op with a kernel generator of its own.
bool is_anchor(const ir::Value& value);

/// What fusion must know of the nodes before a value.
class NodeTraits {
 public:
  explicit NodeTraits(const ir::Function& function);

  /// A view, or a few cheap ops on positions, extents and literals: every reader does it again.
  [[nodiscard]] bool is_free(const ir::Value& value) const;
  /// A reduction, or computed element by element from one.
  [[nodiscard]] bool follows_reduction(const ir::Value& value) const;

 private:
  /// For the values that are computed without reading memory, the nodes that this takes.
  std::unordered_map<const ir::Node*, int> formula_sizes_;
  std::unordered_set<const ir::Node*> after_reduction_;
};

}  // namespace plait::schedule
