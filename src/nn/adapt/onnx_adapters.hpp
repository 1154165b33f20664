#pragma once

// Adapters as nodes of the user's own ONNX file:
//
//     y = MatMulNBits(x, codes, scales)   becomes   p = MatMulNBits(x, codes, scales)
//                                                   y = Add(p, MatMul(MatMul(x, A), B))
//
// A is [inputs, rank] and B [rank, outputs], and B has the adapter's scale in it. For a layer in
// f16 or bf16 they are f32, between casts.

#include "formats/onnx/weights/graph_editor.hpp"
#include "nn/adapt/adapters.hpp"

namespace plait::adapt {

/// Whether each node that applies the layer gives its product as it is, so that more can be added.
/// One that goes on to an attention or an activation does not.
bool can_hold_adapter(const onnx::GraphEditor& file, const LinearLayer& layer);

/// The layer must be one that can.
void add_adapter_nodes(onnx::GraphEditor& file, const Adapter& adapter);

}  // namespace plait::adapt
