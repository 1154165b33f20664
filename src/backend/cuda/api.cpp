#include "backend/cuda/api.hpp"

#include <cstdlib>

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

/// A library of a later major version than the driver's makes code that the driver refuses.
DynamicLibrary toolkit_library(const std::string& what, const std::string& stem) {
  int newest = newest_major_version;
  try {
    newest = major_version(driver());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): NVRTC compiles without a driver.
  }
  const char* const home = std::getenv("CUDA_HOME");
  const std::string folder = std::string(home != nullptr ? home : "/usr/local/cuda") + "/lib64/";
  std::vector<std::string> files;
  for (int major = newest; major >= oldest_major_version; --major) {
    files.push_back(fmt::format("{}.so.{}", stem, major));
    files.push_back(folder + files.back());
  }
  return {what, files};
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
  static const Nvrtc loaded = {toolkit_library("NVRTC, which compiles for CUDA,", "libnvrtc")};
  return loaded;
}

const Cublas& cublas() {
  static const Cublas loaded = {toolkit_library("cuBLAS", "libcublas")};
  return loaded;
}

void check(int status, const std::string& subject, const char* action) {
  check_with(driver(), status, subject, action);
}

}  // namespace plait::backend::cuda
