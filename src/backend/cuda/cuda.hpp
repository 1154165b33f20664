#pragma once

#include <memory>
#include <vector>

#include "runtime/gpu.hpp"

namespace plait::backend::cuda {

/// Whether the driver and NVRTC are there. It starts neither.
bool is_installed();
/// Throws `Error` if there is none.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<runtime::Gpu> open_device(int index);

}  // namespace plait::backend::cuda
