#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.hpp"

namespace plait::ir {

/// A region whose nodes still refer to the values around it.
struct OpenRegion {
  /// Nodes from here on are its own.
  std::uint64_t first_serial = Node::next_serial();
  std::vector<Value> parameters;
  std::vector<Value> results;
  Effects effects;

  /// Appends the values from outside that it uses, unless they are among `captured` already.
  void list_captured(std::vector<Value>& captured) const;
  /// The region with one more parameter for each of `captured`.
  [[nodiscard]] Region close(const std::vector<Value>& captured) const;
};

}  // namespace plait::ir
