#pragma once

#include <plait/device.hpp>

#include <string>

namespace plait {

constexpr bool is_gpu(Device device) { return device == Device::opencl || device == Device::cuda; }

/// `inner`, with the device and the rank of `outer` where it has none.
Place within(Place inner, const Place& outer);

/// "cuda:1 of rank 2", "cpu", "rank 0", or nothing.
std::string to_string(const Place& place);

}  // namespace plait
