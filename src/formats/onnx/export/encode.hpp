#pragma once

#include <plait/model.hpp>

#include "formats/onnx/export/graph.hpp"
#include "formats/onnx/proto/output.hpp"

namespace plait::onnx::writer {

/// Puts a `ModelProto` in `output`, without the operators and initializers that nothing needs.
void encode(const Graph& graph, const Metadata& metadata, Output& output);

}  // namespace plait::onnx::writer
