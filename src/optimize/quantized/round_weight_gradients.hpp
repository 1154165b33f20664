#pragma once

// The gradient of a convolution's weights sums over pixels, so its blocks must run along those.
// Each tap pairs the cotangent with other pixels of the image, and so needs blocks of its own:
//
//     conv(x as [C, N, H, W, 1], dy as [N, H', W', 1, F])
//     becomes   patches(x)[taps..., C, N * H' * W'] @ dy[N * H' * W', F]
//
// The patches are a view, and only their codes are stored.

#include "ir/packed/factors.hpp"
#include "optimize/arithmetic.hpp"

namespace plait::optimize {

/// Whether `factors` are such a convolution, as `order_weight_gradients` leaves it.
bool sums_over_pixels(const ir::Factors& factors);

/// It must have no padding. Absent if f32 is as fast.
std::optional<ir::Value> weight_gradient_in_i16(const ir::Factors& factors,
                                                const Arithmetic& arithmetic);

}  // namespace plait::optimize
