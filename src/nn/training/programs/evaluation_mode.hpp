#pragma once

#include "ir/function.hpp"

namespace plait::training {

/// A model that was exported in training mode, as it would have been in evaluation mode:
///
///     dropout(x)                                      becomes   x
///     normalize(x, batch_statistics(x, mean, var))    becomes   normalize(x, mean, var)
///
/// Other random ops stay.
ir::Function in_evaluation_mode(const ir::Function& f);

}  // namespace plait::training
