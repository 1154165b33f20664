#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Where a gather's table is a constant that has been widened, dequantized or unpacked, takes from
/// what is stored, and widens only that:
///
///     dequantize(codes, scales)[tokens]   becomes   f32(codes[tokens]) * scales[tokens]
ir::Function gather_narrow(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
