#pragma once

// Derivatives. Only floats have them: the tangent or cotangent of any other value is ignored where
// it is given, and is zeros where it is asked for. So is that of a value that nothing reaches.

#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

// The new functions share the parameters of `function`, and keep its effects. A branch, a loop
// or an attention that a derivative passes through is rebuilt, so take the results from the new
// function. `inputs` and `outputs` are positions among its parameters and its results.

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

// The same, for `inputs` that may be any values of `function`, even ones computed from each other.
// They add no parameter. Nothing is built for a tangent or cotangent that is a structural zero.

/// Gives the results, then their tangents, from one for each of `inputs`.
ir::Function push_forward(const ir::Function& function, const std::vector<ir::Value>& inputs,
                          const std::vector<ir::Value>& tangents);

/// Gives the results, then the cotangents of `inputs`, from one for each of `outputs`.
ir::Function pull_back(const ir::Function& function, const std::vector<ir::Value>& inputs,
                       const std::vector<int>& outputs, const std::vector<ir::Value>& cotangents);

}  // namespace plait::transform
