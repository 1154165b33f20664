#pragma once

#include <plait/export.hpp>
#include <plait/model.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace plait {

/// What a model's ONNX file declares, beyond the ports that Plait infers from its graph.
struct Declarations {
  /// The inputs that have initializers. A call may give them by name, or leave them out.
  std::vector<Port> optional_inputs;
  /// For each input and output, the file's name for the size of each axis; empty where it has none.
  std::map<std::string, std::vector<std::string>> size_names;
  /// The files that hold weights, as paths from the model's folder.
  std::vector<std::filesystem::path> external_data;
};

/// All is empty for a model that does not come from ONNX.
PLAIT_API Declarations declarations(const Model& model);

}  // namespace plait
