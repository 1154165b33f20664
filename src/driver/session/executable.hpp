#pragma once

#include <plait/executable.hpp>

#include <string>
#include <vector>

#include "driver/kv_cache/spare_room.hpp"

namespace plait::driver {

/// Whether one function serves all values of the model's inputs but rare ones, which it refuses.
bool has_general_function(const Model& model);

/// Its calls may write to the arguments of `kept`, and its results may have mirrors.
Executable compile_for_session(Model model, const CompileOptions& options,
                               const std::vector<Feedback>& kept);

/// As `Executable::arrange`, for a model with these inputs.
std::vector<Array> arrange(const NamedArrays& inputs, const std::vector<Port>& ports,
                           const std::vector<std::string>& optional_inputs = {});

}  // namespace plait::driver
