#pragma once

#include <plait/model.hpp>

#include "ir/function.hpp"

namespace plait {

struct Model::State {
  ir::Function function;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::int64_t parameter_count = 0;
};

}  // namespace plait
