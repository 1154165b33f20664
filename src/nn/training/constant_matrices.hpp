#pragma once

// Matrices that a model multiplies by, but that are not among its weights. An ONNX file's weights
// are its initializers, and some exporters write `Constant` nodes instead.

#include <plait/model.hpp>

#include <set>
#include <string>
#include <vector>

#include "formats/weight.hpp"

namespace plait::training {

/// Each is named by the label of the node that holds it. `weights` are the model's.
std::vector<Weight> constant_matrices(const Model& model, const std::vector<Weight>& weights);

struct Promoted {
  Model model;
  /// The names of its new weights.
  std::set<std::string> weights = {};
  /// The matrices that are still constants, such as those in the file's functions.
  std::vector<Weight> left = {};
};

/// An equal model in which `matrices` are weights, as far as they are `Constant` nodes of its ONNX
/// file. The node stays where it is, which may be in a branch, so its readers need no change:
///
///     w = Constant<value = ...>()     becomes     w = Identity(a new initializer)
Promoted promote_to_weights(const Model& model, const std::vector<Weight>& matrices);

}  // namespace plait::training
