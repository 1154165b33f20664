#pragma once

#include <cstdint>

#include "formats/onnx/proto/proto.hpp"

namespace plait::onnx {

/// The newest versions whose changes the builders follow. A later one may give an op a new meaning.
inline constexpr std::int64_t newest_default_opset = 29;
inline constexpr std::int64_t newest_microsoft_opset = 1;

/// Throws `Error` if `graph`, or a graph in it, has an op of a newer opset than those.
void refuse_newer_opsets(const GraphProto& graph, const Opsets& opsets);

}  // namespace plait::onnx
