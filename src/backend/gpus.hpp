#pragma once

// The GPU back ends. This header and gpu/source.hpp are all that the rest of Plait sees of them.

#include <plait/device.hpp>

#include <string_view>
#include <vector>

#include "runtime/gpu.hpp"

namespace plait::backend {

// `kind` is OpenCL or CUDA.

bool is_gpu_installed(Device kind);

/// Each throws an `Error` that says why the device is missing.
std::vector<DeviceInfo> list_gpus(Device kind);
runtime::Gpu& open_gpu(Device kind, int index);

}  // namespace plait::backend
