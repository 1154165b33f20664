#pragma once

#include <string>

#include "base/place.hpp"

namespace plait {

/// A line of the user's source. `file` has static storage, or is null when the place is unknown.
struct Location {
  const char* file = nullptr;
  int line = 0;
};

/// Where a node came from: its name in a model, its line in a program, both or neither. The nodes
/// that are derived from it inherit all this.
struct Origin {
  std::string label;
  Location location;
  /// Where the user wants it to run.
  Place place = {};
};

/// The start of a message about a node: "mlp.cpp:31: ", "node \"/fc/MatMul\": " or nothing.
std::string message_prefix(const Origin& origin);

}  // namespace plait
