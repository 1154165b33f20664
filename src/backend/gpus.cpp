#include "backend/gpus.hpp"

#include <map>
#include <mutex>

#include "backend/cuda/cuda.hpp"
#include "backend/opencl/opencl.hpp"
#include "base/error.hpp"

namespace plait::backend {

bool is_gpu_installed(Device kind) {
  return kind == Device::cuda ? cuda::is_installed() : opencl::is_installed();
}

std::vector<DeviceInfo> list_gpus(Device kind) {
  runtime::require_no_fork_since_start(kind);
  try {
    return kind == Device::cuda ? cuda::list_devices() : opencl::list_devices();
  } catch (const Error& error) {
    fail("there is no {} device: {}", to_string(kind), error.what());
  }
}

runtime::Gpu& open_gpu(Device kind, int index) {
  runtime::require_no_fork_since_start(kind);
  // They are never destroyed: arrays in other statics may still hold their memory.
  static std::mutex mutex;
  static auto& opened =
      *std::make_unique<std::map<std::pair<Device, int>, runtime::Gpu*>>().release();
  const std::scoped_lock lock(mutex);
  if (const auto found = opened.find({kind, index}); found != opened.end()) return *found->second;
  const std::ptrdiff_t count = std::ssize(list_gpus(kind));
  if (index < 0 || index >= count) {
    fail("there is no device {0}:{1}; the last is {0}:{2}", to_string(kind), index, count - 1);
  }
  auto gpu = kind == Device::cuda ? cuda::open_device(index) : opencl::open_device(index);
  return *(opened[{kind, index}] = gpu.release());
}

}  // namespace plait::backend
