#pragma once

#include <plait/array.hpp>

#include <string>
#include <vector>

#include "formats/onnx/source.hpp"

namespace plait::onnx {

/// An initializer, and the part that it plays in its graph.
struct Weight {
  std::string name;
  Array value;
  /// The inputs of nodes that read its elements, directly or through `Identity`.
  int uses = 0;
  /// A float of rank 1 or more that decides no shape and no quantization, and is not a statistic of
  /// a batch norm.
  bool is_trainable = false;
};

/// The initializers that a name alone tells apart: those of the main graph in the order of the
/// file, then those of subgraphs whose names no other initializer and no input of the model has.
std::vector<const TensorProto*> named_initializers(const GraphProto& graph);

/// One for each of `named_initializers`.
std::vector<Weight> list_weights(const Source& source);

/// The nodes' ops, connections and plain attributes as text, for telling whether two files hold one
/// graph. Checkpoints store its hash, so its form cannot change.
std::string graph_signature(const Source& source);

}  // namespace plait::onnx
