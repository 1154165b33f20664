#pragma once

#include <cstddef>
#include <filesystem>

#include "formats/onnx/proto/output.hpp"
#include "formats/plait_file/file.hpp"

namespace plait::onnx {

/// Writes a function as standard operators, which docs/reference/to-onnx.md lists. Above
/// `largest_file`, the weights go to a data file beside it. Errors start with the path.
void export_model(const std::filesystem::path& path, const plait_file::Contents& model,
                  std::size_t largest_file = largest_protobuf);

}  // namespace plait::onnx
