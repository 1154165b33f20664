#pragma once

#include <plait/executable.hpp>

#include <string>
#include <vector>

#include "ir/function.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// Whether one function serves all values of the model's inputs but rare ones, which it refuses.
bool has_general_function(const Model& model);

// The results of these two may have mirrors.

Executable compile_for_session(const Model& model, const CompileOptions& options);
/// It has no ports: it can only be run and profiled.
Executable compile_in_place(const ir::Function& f, const CompileOptions& options,
                            std::vector<schedule::InPlace> in_place);

/// As `Executable::arrange`, for a model with these inputs.
std::vector<Array> arrange(const NamedArrays& inputs, const std::vector<Port>& ports,
                           const std::vector<std::string>& optional_inputs = {});

}  // namespace plait::driver
