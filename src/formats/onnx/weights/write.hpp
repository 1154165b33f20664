#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <filesystem>

#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// Protobuf's limit on a message, in bytes.
inline constexpr std::size_t largest_protobuf = (std::size_t{1} << 31) - 1;

/// Writes `source` with other values for the initializers that `weights` names, each of its
/// initializer's dtype and shape. Every field that holds no elements is copied byte for byte.
///
/// External tensors move into the file, unless it would then exceed `largest_file`. Then they go to
/// one data file beside it, under a name that is still free, so that a model that is being replaced
/// stays whole until the new one takes its name.
void write_with_weights(const std::filesystem::path& path, const Source& source,
                        const NamedArrays& weights, std::size_t largest_file = largest_protobuf);

}  // namespace plait::onnx
