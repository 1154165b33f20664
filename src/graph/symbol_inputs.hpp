#pragma once

// A symbol that no input has as an extent, such as a stride, is itself an input of the model: an
// i64 scalar of the same name, which binds it.

#include "driver/model.hpp"

namespace plait::graph {

/// Adds such an input for each symbol that needs one.
Model model_with_symbol_inputs(const ir::Function& f, driver::PortNames inputs,
                               const driver::PortNames& outputs);

/// `f` without those inputs, which are its last. Their symbols are then free.
ir::Function without_symbol_inputs(const ir::Function& f);

}  // namespace plait::graph
