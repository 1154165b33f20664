#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// Whether the node of this label reads that initializer as a constant, whatever its op says.
using IsConstantFor = std::function<bool(std::string_view initializer, std::string_view label)>;

/// Exporters store equal initializers once, so that the scales of all fresh layer norms are one
/// tensor of ones. This gives each reader of such a tensor an initializer of its own:
///
///     b = Identity(a)                     initializers a and b
///     LayerNorm(x, a)        becomes      LayerNorm(x, a)
///     LayerNorm(y, b)                     LayerNorm(y, b)
///
/// A copy that has no name in the file is named after its reader. Readers that will not change the
/// tensor go on sharing it. Gives nothing if no initializer is merged.
std::optional<Source> unmerge_initializers(const Source& source, const IsConstantFor& is_constant);

}  // namespace plait::onnx
