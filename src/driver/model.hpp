#pragma once

#include <plait/model.hpp>

#include <optional>

#include "formats/onnx/source.hpp"
#include "ir/function.hpp"

namespace plait {

struct Model::State {
  ir::Function function;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::int64_t parameter_count = 0;
  /// What `function` was imported from, if it was.
  std::optional<onnx::Source> source;
};

}  // namespace plait
