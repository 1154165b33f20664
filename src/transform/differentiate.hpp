#pragma once

// Derivatives. Only floats have them: the tangent or cotangent of any other value is ignored where
// it is given, and is zeros where it is asked for. So is that of a value that nothing reaches.

#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

// The new functions share the parameters and nodes of `function`, and keep its effects. `inputs`
// and `outputs` are positions among its parameters and its results.

/// Takes the parameters, then a tangent for each of `inputs`. Gives the results, then the tangent
/// of each.
ir::Function jvp(const ir::Function& function, const std::vector<int>& inputs);

/// Takes the parameters, then a cotangent for each of `outputs`. Gives the results, then the
/// cotangent of each of `inputs`.
ir::Function vjp(const ir::Function& function, const std::vector<int>& inputs,
                 const std::vector<int>& outputs);

/// Takes the parameters. Gives the results, then the gradient for each of `inputs` of the first
/// result, which must be a float of one element.
ir::Function value_and_grad(const ir::Function& function, const std::vector<int>& inputs);

// The same within a graph. `inputs` may be any values, even ones computed from each other. Nothing
// is built for a given tangent or cotangent that is a structural zero.

/// The tangents of `outputs`, from one for each of `inputs`.
std::vector<ir::Value> push_forward(const std::vector<ir::Value>& inputs,
                                    const std::vector<ir::Value>& outputs,
                                    const std::vector<ir::Value>& tangents);

/// The cotangents of `inputs`, from one for each of `outputs`.
std::vector<ir::Value> pull_back(const std::vector<ir::Value>& inputs,
                                 const std::vector<ir::Value>& outputs,
                                 const std::vector<ir::Value>& cotangents);

}  // namespace plait::transform
