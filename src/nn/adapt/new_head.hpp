#pragma once

#include <plait/model.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace plait::adapt {

struct NewHead {
  /// If the model came from an ONNX file, so does this: from that file with the other head.
  Model model;
  /// The names of the head's weights.
  std::vector<std::string> weights;
  /// Tells the user which layer it was.
  std::string note;
};

/// Replaces the last linear layer or convolution before the model's first output with a fresh one
/// of `classes` outputs. Throws an `Error` that says why if it cannot.
NewHead with_new_head(const Model& model, std::int64_t classes, std::uint64_t seed);

}  // namespace plait::adapt
