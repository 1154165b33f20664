#pragma once

#include <memory>
#include <vector>

#include "runtime/gpu.hpp"

namespace plait::backend::opencl {

/// Whether the loader is there, and has a driver to load. It starts none.
bool is_installed();
/// Those of all platforms, GPUs first. Throws `Error` if there is none.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<runtime::Gpu> open_device(int index);

}  // namespace plait::backend::opencl
