#pragma once

// A model that draws random numbers is a pure function of its inputs and of the call's keys. These
// turn the node that stands for the keys into a parameter, in branches and loops too:
//
//     f(x) = x + normal(key ^ call_keys())   becomes   f(x, keys) = x + normal(key ^ keys)

#include "ir/function.hpp"
#include "ops/random.hpp"

namespace plait::transform {

/// Whether `f` reads `ops::call_keys`.
bool draws(const ir::Function& f);

/// `f` with one more parameter, the last: the u64[2] of the call's keys.
ir::Function with_keys_parameter(const ir::Function& f);
/// The same for a u64 scalar, which serves the draws with a seed and those without.
ir::Function with_key_parameter(const ir::Function& f);

/// Files from before there were `call_keys` have a fixed key for each of ONNX's random ops. Makes
/// those ops draw anew. What tensor code has drawn from a key of the user's stays as it is.
ir::Function raise_fixed_draws(const ir::Function& f);

}  // namespace plait::transform
