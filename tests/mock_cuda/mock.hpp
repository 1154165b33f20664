#pragma once

// One library that stands in for NVIDIA's driver, NVRTC and cuBLAS, so that the CUDA back end runs
// without a GPU. It compiles kernels for the CPU, and refuses what the real ones document as wrong.
// It shows that the back end agrees with this reading of their manuals, and no more.

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#define MOCK_API extern "C" __attribute__((visibility("default")))

namespace mock_cuda {

enum Status : int {
  ok = 0,
  invalid_value = 1,
  out_of_memory = 2,
  no_context = 201,
  not_found = 500,
  launch_failed = 719,
  not_capturable = 900
};

/// What tests read through `mock_cuda_count`.
std::map<std::string, std::int64_t>& counts();

/// What tests set in the environment, as `MOCK_CUDA_` and `name`.
int setting(const std::string& name, int otherwise);

bool is_device_memory(const void* start, std::size_t bytes);
/// Does `work` now, or adds it to the graph that is being captured.
Status enqueue(const std::function<Status()>& work);

/// What a compiled module has for each kernel. It runs one item.
using Entry = void (*)(const std::int64_t* arguments, unsigned group, unsigned item,
                       void (*barrier)());
/// Fails unless all items of a group reach the same barriers.
Status run_kernel(Entry entry, const std::int64_t* arguments, unsigned groups, unsigned items);

}  // namespace mock_cuda
