#pragma once

#include <vector>

#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// The nodes, each after those that it reads from, and otherwise as in the file. Throws `Error` if
/// a name is defined twice or not at all, or if the nodes form a cycle.
std::vector<const NodeProto*> dependency_order(const GraphProto& graph);

}  // namespace plait::onnx
