#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "mock.hpp"
#include "support/temporary_folder.hpp"

namespace mock_cuda {
namespace {

using Graph = std::vector<std::function<Status()>>;

/// As a compiled module has it.
struct Function {
  Entry entry;
  unsigned parameters;
  unsigned most_items;
};

constexpr std::size_t total_bytes = std::size_t{2} << 30;

std::map<const char*, std::size_t> allocations;
std::size_t used_bytes = 0;
std::optional<Graph> captured;
thread_local int pushed_contexts = 0;

/// For what needs a context, and cannot be part of a graph.
Status at_once(const std::function<Status()>& work) {
  if (pushed_contexts == 0) return no_context;
  return captured ? not_capturable : work();
}

template <class T>
Status give(T* place, T value) {
  *place = value;
  return ok;
}

Status transfer(const char* name, void* to, const void* from, std::size_t bytes,
                const void* on_device) {
  if (!is_device_memory(on_device, bytes)) return invalid_value;
  counts()[name] += static_cast<std::int64_t>(bytes);
  std::memcpy(to, from, bytes);
  return ok;
}

}  // namespace

std::map<std::string, std::int64_t>& counts() {
  static std::map<std::string, std::int64_t> counted;
  return counted;
}

int setting(const std::string& name, int otherwise) {
  const char* const value = std::getenv(("MOCK_CUDA_" + name).c_str());
  return value != nullptr ? std::atoi(value) : otherwise;
}

bool is_device_memory(const void* start, std::size_t bytes) {
  const auto* const first = static_cast<const char*>(start);
  auto found = allocations.upper_bound(first);
  return found != allocations.begin() && (--found, first + bytes <= found->first + found->second);
}

Status enqueue(const std::function<Status()>& work) {
  if (pushed_contexts == 0) return no_context;
  if (!captured) return work();
  if (setting("FAILING_CAPTURE_STEP", 0) == 2) return not_capturable;
  captured->push_back(work);
  return ok;
}

// NOLINTBEGIN(readability-identifier-naming)

MOCK_API std::int64_t mock_cuda_count(const char* name) { return counts()[name]; }

MOCK_API Status cuInit(unsigned flags) {
  ++counts()["starts"];
  return flags == 0 ? ok : invalid_value;
}
/// The real NVRTC asks for this, for a cache that it can do without.
MOCK_API Status cuGetExportTable(void*, void*) { return not_found; }
MOCK_API Status cuDriverGetVersion(int* version) { return give(version, 13000); }
MOCK_API Status cuGetErrorString(int, const char** text) {
  return give(text, "refused by the mock");
}
MOCK_API Status cuDeviceGetCount(int* count) { return give(count, 1); }
MOCK_API Status cuDeviceGet(int* device, int index) {
  return index == 0 ? give(device, 0) : invalid_value;
}
MOCK_API Status cuDeviceTotalMem_v2(std::size_t* bytes, int) { return give(bytes, total_bytes); }

MOCK_API Status cuDeviceGetName(char* name, int room, int) {
  std::snprintf(name, room, "Mock GPU");
  return ok;
}

MOCK_API Status cuDeviceGetAttribute(int* value, int attribute, int) {
  const std::map<int, int> known = {{16, 4}, {75, setting("CAPABILITY_MAJOR", 9)}, {76, 0}};
  return known.contains(attribute) ? give(value, known.at(attribute)) : invalid_value;
}

MOCK_API Status cuDevicePrimaryCtxRetain(void** context, int) {
  return give<void*>(context, &allocations);
}
MOCK_API Status cuCtxPushCurrent_v2(void* context) {
  return context == &allocations ? give(&pushed_contexts, pushed_contexts + 1) : no_context;
}
MOCK_API Status cuCtxPopCurrent_v2(void**) {
  return pushed_contexts > 0 ? give(&pushed_contexts, pushed_contexts - 1) : no_context;
}
MOCK_API Status cuStreamCreate(void** stream, unsigned) {
  return at_once([&] { return give<void*>(stream, &captured); });
}
MOCK_API Status cuStreamSynchronize(void*) {
  return at_once([] { return ok; });
}

MOCK_API Status cuMemAlloc_v2(void** memory, std::size_t bytes) {
  return at_once([&] {
    if (bytes == 0) return invalid_value;
    if (bytes > total_bytes - used_bytes) return out_of_memory;
    // Not zeros, on which a read of what was never written might get by.
    *memory = std::memset(std::aligned_alloc(256, bytes), 0xff, bytes);
    allocations[static_cast<const char*>(*memory)] = bytes;
    used_bytes += bytes;
    ++counts()["allocations"];
    return ok;
  });
}

MOCK_API Status cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  return at_once([&] { return give(memory, std::malloc(bytes)); });
}

MOCK_API Status cuMemFree_v2(char* memory) {
  return at_once([&] {
    used_bytes -= allocations.extract(memory).mapped();
    std::free(memory);
    return ok;
  });
}

MOCK_API Status cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
  return at_once([&] { return transfer("bytes up", to, from, bytes, to); });
}
MOCK_API Status cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
  return at_once([&] { return transfer("bytes down", to, from, bytes, from); });
}
MOCK_API Status cuMemcpyDtoDAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
  return enqueue([=] {
    return is_device_memory(to, bytes) ? transfer("bytes copied", to, from, bytes, from)
                                       : invalid_value;
  });
}

/// An image is the bytes of a shared library, after their count.
MOCK_API Status cuModuleLoadData(void** module, const char* image) {
  return at_once([&] {
    if (std::string_view(image).starts_with("\177ELF")) return invalid_value;  // Real NVRTC's.
    std::size_t bytes = 0;
    std::memcpy(&bytes, image, sizeof(bytes));
    const plait::TemporaryFolder folder;
    const std::filesystem::path path = folder / std::to_string(++counts()["modules"]).c_str();
    std::ofstream(path).write(image + sizeof(bytes), static_cast<std::streamsize>(bytes));
    *module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    return *module != nullptr ? ok : invalid_value;
  });
}

MOCK_API Status cuModuleUnload(void* module) {
  return at_once([&] { return dlclose(module) == 0 ? ok : invalid_value; });
}

MOCK_API Status cuModuleGetFunction(void** function, void* module, const char* name) {
  *function = dlsym(module, (std::string("mock_") + name).c_str());
  return *function != nullptr ? ok : not_found;
}

MOCK_API Status cuLaunchKernel(const Function* function, unsigned groups, unsigned groups_y,
                               unsigned groups_z, unsigned items, unsigned items_y,
                               unsigned items_z, unsigned, void* stream, void** parameters,
                               void**) {
  if (groups == 0 || items > function->most_items || groups_y * groups_z * items_y * items_z != 1 ||
      stream != &captured) {
    return invalid_value;
  }
  ++counts()["kernel launches"];
  std::vector<std::int64_t> arguments(function->parameters);
  for (unsigned i = 0; i < function->parameters; ++i)
    std::memcpy(&arguments[i], parameters[i], sizeof(std::int64_t));
  return enqueue([=] { return run_kernel(function->entry, arguments.data(), groups, items); });
}

MOCK_API Status cuStreamBeginCapture_v2(void*, int) {
  if (setting("FAILING_CAPTURE_STEP", 0) == 1) return not_capturable;
  return at_once([] { return captured.emplace(), ok; });
}

MOCK_API Status cuStreamEndCapture(void*, Graph** graph) {
  if (!captured) return invalid_value;
  if (setting("FAILING_CAPTURE_STEP", 0) == 3) return captured.reset(), not_capturable;
  return give(graph, std::make_unique<Graph>(*std::exchange(captured, std::nullopt)).release());
}

MOCK_API Status cuGraphInstantiateWithFlags(Graph** instance, const Graph* graph, std::uint64_t) {
  if (setting("FAILING_CAPTURE_STEP", 0) == 4) return out_of_memory;
  ++counts()["graphs"];
  return at_once([&] { return give(instance, std::make_unique<Graph>(*graph).release()); });
}

MOCK_API Status cuGraphLaunch(const Graph* instance, void*) {
  ++counts()["graph launches"];
  return at_once([&] {
    for (const auto& work : *instance) {
      if (const Status status = work(); status != ok) return status;
    }
    return ok;
  });
}

MOCK_API Status cuGraphDestroy(Graph* graph) { return std::default_delete<Graph>()(graph), ok; }
MOCK_API Status cuGraphExecDestroy(Graph* instance) { return cuGraphDestroy(instance); }

// NOLINTEND(readability-identifier-naming)

}  // namespace mock_cuda
