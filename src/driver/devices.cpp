#include <plait/device.hpp>

#include "backend/gpus.hpp"
#include "backend/llvm/backend.hpp"
#include "base/place.hpp"
#include "platform/machine.hpp"

namespace plait {

std::vector<DeviceInfo> devices(Device kind) {
  if (is_gpu(kind)) return backend::list_gpus(kind);
  const std::int64_t memory = platform::physical_memory();
  return {{kind == Device::cpu ? backend::host_target().cpu : "interpreter", memory}};
}

bool is_installed(Device kind) { return !is_gpu(kind) || backend::is_gpu_installed(kind); }

}  // namespace plait
