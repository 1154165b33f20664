#pragma once

#include <cstdint>

#include "transform/head/head.hpp"

namespace plait::transform {

/// Each band reads the weights twice and adds to their gradient, which fewer rows would wait for.
inline constexpr std::int64_t most_band_rows = 256;

/// Gives the loss of each row, any argmax, and then the cotangent of each of the head's operands,
/// from that of the losses. Those that are not wanted are zeros.
///
/// A table's gradient needs the sum over all classes before any of its terms, so this holds the
/// whole logits of a band of rows. It computes each product once.
Values gradients_in_bands(const Head& head, const ir::Value& cotangent);

}  // namespace plait::transform
