#include "backend/cuda/api.hpp"

#include <algorithm>

#include "backend/cuda/cuda.hpp"
#include "base/error.hpp"

namespace plait::backend::cuda {
namespace {

void check_with(const Driver& api, int status, const std::string& subject, const char* action) {
  if (status == 0) return;
  const char* text = nullptr;
  api.get_error_text(status, &text);
  fail("{}{} cannot {}: {} (CUDA error {})", status == out_of_memory ? "out of memory: " : "",
       subject, action, text != nullptr ? text : "unknown error", status);
}

int major_version(const Driver& api) {
  int version = 0;
  api.get_version(&version);
  return version / 1000;
}

/// The major versions of the toolkit that serve, the best first. One that is later than the
/// driver's makes code that the driver refuses, and the newest has dropped the older GPUs.
std::vector<int> usable_versions() {
  std::vector<int> versions = {newest_major_version, oldest_major_version};
  try {
    std::erase_if(versions, [](int major) { return major > major_version(driver()); });
    for (int index = 0; index < device_count(); ++index) {
      if (capability_of(index) < least_capability_of_newest) std::ranges::sort(versions);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): NVRTC compiles without a driver.
  }
  return versions;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = [] {
    Driver api;
    check_with(api, api.init(0), "NVIDIA's driver", "start");
    if (const int major = major_version(api); major < oldest_major_version) {
      fail("NVIDIA's driver is for CUDA {}, but Plait needs {}", major, oldest_major_version);
    }
    return api;
  }();
  return loaded;
}

const Nvrtc& nvrtc() {
  static const Nvrtc loaded = [] {
    Nvrtc api = {{"NVRTC, which compiles for CUDA,",
                  platform::cuda_toolkit_files("nvrtc", usable_versions())}};
    // NVRTC asks for this library by name alone, which finds it only on the library path, or once
    // it is loaded.
    int major = 0;
    int minor = 0;
    api.get_version(&major, &minor);
    platform::can_load({api.library.folder() / platform::nvrtc_builtins_file(major, minor)});
    return api;
  }();
  return loaded;
}

const Cublas& cublas() {
  static const Cublas loaded = {
      {"cuBLAS", platform::cuda_toolkit_files("cublas", usable_versions())}};
  return loaded;
}

bool is_installed() {
  return platform::can_load(platform::cuda_driver_files()) &&
         platform::can_load(
             platform::cuda_toolkit_files("nvrtc", {newest_major_version, oldest_major_version}));
}

void check(int status, const std::string& subject, const char* action) {
  check_with(driver(), status, subject, action);
}

void require_described(int status) { check(status, "NVIDIA's driver", "describe a GPU"); }

int device_count() {
  int count = 0;
  require_described(driver().count_devices(&count));
  return count;
}

int device_at(int index) {
  int device = 0;
  require_described(driver().get_device(&device, index));
  return device;
}

int attribute_of(int index, Attribute attribute) {
  int value = 0;
  require_described(driver().get_attribute(&value, attribute, device_at(index)));
  return value;
}

int capability_of(int index) {
  return 10 * attribute_of(index, capability_major) + attribute_of(index, capability_minor);
}

}  // namespace plait::backend::cuda
