#include "support/gpu.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "backend/cuda/compiler.hpp"

namespace plait::test {

Device gpu_device() {
  const char* const name = std::getenv("PLAIT_TEST_GPU");
  return name != nullptr && name == to_string(Device::cuda) ? Device::cuda : Device::opencl;
}

Variant for_gpu() {
  return {"the GPU's schedule", driver::options_of({.device = gpu_device(), .cache = false})};
}

Variant for_large_gpu() {
  Variant variant = {"a large GPU's schedule", for_gpu().options};
  variant.options.target.gpu->compute_units = 132;
  return variant;
}

Variant for_small_gpu() {
  Variant variant = {"a small GPU's schedule", for_gpu().options};
  variant.options.target.gpu->compute_units = 1;
  variant.options.target.gpu->group_size = 32;
  return variant;
}

void expect_to_compile_for_cuda(const ir::Function& f, driver::Options options) {
  if (gpu_device() == Device::cuda) return;
  constexpr int capability = 90;
  options.target.gpu->device = Device::cuda;
  const std::string source = driver::code_text(driver::lower(f, options), options.target);
  EXPECT_THAT(backend::cuda::compile_source(source, capability), testing::StartsWith("\177ELF"));
}

}  // namespace plait::test
