#pragma once

#include <string>
#include <vector>

#include "formats/onnx/proto/source.hpp"
#include "formats/weight.hpp"

namespace plait::onnx {

/// The initializers that a name alone tells apart: those of the main graph in the order of the
/// file, then those of subgraphs whose names no other initializer and no input of the model has.
std::vector<const TensorProto*> named_initializers(const GraphProto& graph);

/// One for each of `named_initializers`. A use may be through `Identity`.
std::vector<Weight> list_weights(const Source& source);

/// The nodes' ops, connections and plain attributes as text, for telling whether two files hold one
/// graph. Checkpoints store its hash, so its form cannot change.
std::string graph_signature(const Source& source);

}  // namespace plait::onnx
