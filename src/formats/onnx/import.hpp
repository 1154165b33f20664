#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ir/function.hpp"

namespace plait::onnx {

struct Imported {
  /// Its parameters are labelled with the inputs' names, and its weights with their own. Weights
  /// are views of the file.
  ir::Function function;
  std::vector<std::string> output_names;
  /// The number of elements in the stored weights.
  std::int64_t parameter_count = 0;
};

Imported import_file(const std::filesystem::path& path);
Imported import_bytes(std::span<const std::byte> bytes);

}  // namespace plait::onnx
