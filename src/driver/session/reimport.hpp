#pragma once

#include <plait/model.hpp>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::driver {

struct Reimported {
  Model model;
  /// The symbols that `model` no longer has.
  std::set<std::string> fixed = {};
};

/// Whether extents decide the form of an ONNX model's graph, as they do the rank after a Squeeze.
bool has_graph_for_each_size(const Model& model);

/// Imports such a model again with `sizes` for the symbols of those names. Any other stays as it
/// is.
Reimported reimport(const Model& model, const std::map<std::string, std::int64_t>& sizes);

/// An ONNX model whose graph has `inputs` as its parameters, one for each of its own, and then any
/// for the initializers of their labels.
Model reimport(const Model& model, const std::vector<ir::Value>& inputs);

}  // namespace plait::driver
