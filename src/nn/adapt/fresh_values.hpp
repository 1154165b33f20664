#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <string_view>
#include <vector>

namespace plait::adapt {

/// How PyTorch starts the weight and the bias of a linear layer or a convolution, and PEFT an
/// adapter's A: uniform within `1 / sqrt(fan_in)`, which is Kaiming's with a slope of `sqrt(5)`.
/// The values follow from `seed` and `purpose` alone, on any machine.
Array kaiming_uniform(DType dtype, std::vector<std::int64_t> shape, std::int64_t fan_in,
                      std::uint64_t seed, std::string_view purpose);

}  // namespace plait::adapt
