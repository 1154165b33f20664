#pragma once

#include "loop/builder.hpp"

namespace plait::loop {

/// exp of an f32 that is not above 0, for attention's weights under `fast`. Its relative error is
/// under 5e-6. It gives exactly 1 for 0, and exactly 0 below -88.
Register emit_rough_exp_of_negative(Builder& builder, Register x);

}  // namespace plait::loop
