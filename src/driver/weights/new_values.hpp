#pragma once

#include <plait/array.hpp>
#include <plait/model.hpp>

namespace plait::driver {

/// `model` with copies of `values` for some of `weights_of(model)`. Each must have its weight's
/// type, and the graph must not rely on the old one.
Model with_values(const Model& model, const NamedArrays& values);

/// The same for the names that a user sees, which are those of the `unmerged` model. Checks each
/// value, makes tied matrices follow, and keeps each weight's role.
Model with_tuned_values(const Model& model, NamedArrays values);

}  // namespace plait::driver
