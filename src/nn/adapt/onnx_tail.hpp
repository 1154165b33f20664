#pragma once

// Fits the nodes after a new head, and the types that the file states, to its number of classes:
//
//     Reshape(y, [-1, 21])                          becomes   Reshape(y, [-1, 3])
//     Resize(y, sizes=Concat(n, [21], h, w))        becomes   Resize(y, sizes=Concat(n, [3], h, w))
//     DequantizeLinear(QuantizeLinear(y))           becomes   Identity(y)
//
// A constant that other nodes read too is copied.

#include <vector>

#include "formats/onnx/weights/graph_editor.hpp"
#include "nn/adapt/class_axis.hpp"

namespace plait::adapt {

/// `heads` are the nodes that give the head's results. `changed` is what `change` makes of the
/// file's graph.
void edit_tail(onnx::GraphEditor& file, const std::vector<const onnx::NodeProto*>& heads,
               const ChangedClasses& changed, const HeadChange& change);

}  // namespace plait::adapt
