#pragma once

#include <optional>

#include "ir/function.hpp"

namespace plait::transform {

/// Lets derivatives through each round trip from floats to integers and back, as PyTorch's
/// fake quantization does. The values stay, and
///
///     y = dequantize(quantize(x))   gets the derivative   dy = dx, or 0 where x is out of range
///
/// On their way, the integers may be moved, widened and clipped. The scales get no derivative.
ir::Function with_straight_through_estimators(const ir::Function& f);

/// The `x` of `y = dequantize(quantize(x))`, whether or not `y` has its estimator yet.
std::optional<ir::Value> before_fake_quantization(const ir::Value& y);

}  // namespace plait::transform
