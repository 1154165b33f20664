#pragma once

#include <string>

namespace plait {

/// A line of the user's source. `file` has static storage, or is null when the place is unknown.
struct Location {
  const char* file = nullptr;
  int line = 0;
};

/// Where a node came from: its name in a model, its place in a program, both or neither.
struct Origin {
  std::string label;
  Location location;
};

/// The start of a message about a node: "mlp.cpp:31: ", "node \"/fc/MatMul\": " or nothing.
std::string message_prefix(const Origin& origin);

}  // namespace plait
