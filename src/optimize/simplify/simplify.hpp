#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Applies local algebra, merges neighbouring views, and computes on broadcast operands before they
/// are expanded:
///
///     x * 1 / 4                       becomes   x * 0.25
///     reshape(reshape(x, s), t)       becomes   reshape(x, t)
///     exp(expand(x, [1000, 1000]))    becomes   expand(exp(x), [1000, 1000])
///
/// The rules hold for NaN, infinity and -0 too, so `x + 0` stays for floats. Two of them round
/// differently, and so apply only to f32 and f64: `pow(x, 3)` becomes `x * x * x`, and
/// `x * (1 / (exp(y) + 1))` becomes one division.
ir::Function simplify(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
