#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/onnx/source.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

struct Imported {
  /// Its parameters are labelled with the inputs' names, and its weights with their own. Weights
  /// are views of the file.
  ir::Function function;
  std::vector<std::string> output_names;
  /// The number of elements in the stored weights.
  std::int64_t parameter_count = 0;
  Source source;
};

Imported import_file(const std::filesystem::path& path, const ir::Definitions& definitions = {});
Imported import_bytes(std::span<const std::byte> bytes, const ir::Definitions& definitions = {});

/// Values that take the place of the initializers and inputs of their names.
using StandIns = std::map<std::string, ir::Value>;

/// Imports the model again, onto `stand_ins`, which are made from `parameters`. An input that has
/// none adds a parameter. Nothing is worked out from the stored values of a replaced initializer,
/// whereas a first import folds small ones into the masks and the indices that they decide.
ir::Function import_onto(const Source& source, std::vector<ir::Value> parameters,
                         StandIns stand_ins);

}  // namespace plait::onnx
