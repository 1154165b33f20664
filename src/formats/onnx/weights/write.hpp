#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "formats/onnx/proto/output.hpp"
#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// New values for initializers, by their names, each made only when its turn comes to be written.
using DeferredWeights = std::map<std::string, std::function<Array()>, std::less<>>;

/// Writes `source` with other values for the initializers that `weights` names, each of its
/// initializer's dtype and shape. Every field that holds no elements is copied byte for byte.
///
/// External tensors move into the file, unless it would then exceed `largest_file`. Then they go to
/// one data file beside it.
void write_with_weights(const std::filesystem::path& path, const Source& source,
                        const NamedArrays& weights, std::size_t largest_file = largest_protobuf,
                        const DeferredWeights& deferred = {});

/// What loading those files would give. It shares no memory with `source` or `weights`.
Source source_with_weights(const Source& source, const NamedArrays& weights,
                           std::size_t largest_file = largest_protobuf);

}  // namespace plait::onnx
