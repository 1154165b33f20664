#pragma once

#include <plait/model.hpp>

#include <string>
#include <vector>

namespace plait::standalone {

/// What a library's header tells.
struct Interface {
  std::string name;
  std::vector<std::string> dims;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The triple and the features that the code needs.
  std::string target;
  int most_threads = 1;
  /// Whether the model draws random numbers, from a key that follows its inputs.
  bool takes_key = false;
};

/// C99, and C++ too. No name from the model can be more than a parameter's name or a comment's
/// text.
std::string header_text(const Interface& interface);

}  // namespace plait::standalone
