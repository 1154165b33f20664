#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// A GEMM's vectors run along the features, so a convolution with very few, such as the last layer
/// of a vocoder or of a segmentation, leaves most lanes idle. This gives each tap of an axis
/// features of its own, and adds them up afterwards:
///
///     y = conv(x, w[3, C, 1])   becomes   z = conv(x, w as [1, C, 3])
///                                         y[i] = z[i, 0] + z[i + 1, 1] + z[i + 2, 2]
///
/// Skips a strided axis, and a convolution with too few channels to pay for the additions.
ir::Function taps_as_features(const ir::Function& f, const Target& target,
                              rewrite::Control& control);

}  // namespace plait::optimize
