#include "backend/cuda/compiler.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "backend/cuda/api.hpp"
#include "base/error.hpp"

namespace plait::backend::cuda {
namespace {

/// The newest that NVRTC knows and the GPU can run.
int architecture_for(int capability) {
  int count = 0;
  nvrtc().count_architectures(&count);
  std::vector<int> known(count);
  nvrtc().get_architectures(known.data());
  if (const int oldest = std::ranges::min(known); capability < oldest) {
    fail(
        "this GPU is sm_{}, but {} compiles only for sm_{} and later; NVRTC 12 goes back to sm_50, "
        "and `pip install nvidia-cuda-nvrtc-cu12` installs it",
        capability, compiler_version(), oldest);
  }
  std::erase_if(known, [&](int architecture) { return architecture > capability; });
  return std::ranges::max(known);
}

std::string output_of(Handle program, int (*get_size)(Handle, Size*), int (*get)(Handle, char*)) {
  Size size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  get(program, output.data());
  return output;
}

}  // namespace

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  nvrtc().get_version(&major, &minor);
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::string compile_source(const std::string& source, int capability) {
  const Nvrtc& api = nvrtc();
  const int architecture = architecture_for(capability);
  const bool is_exact = architecture == capability;
  Handle program = nullptr;
  if (const int status = api.create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr)) {
    fail("NVRTC cannot take the kernels: error {}", status);
  }
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, api.destroy);

  const std::string target =
      fmt::format("--gpu-architecture={}_{}", is_exact ? "sm" : "compute", architecture);
  // Multiply-adds are explicit.
  const std::array options = {target.c_str(), "--fmad=false", "--std=c++17", "--disable-warnings"};
  if (api.compile(program, options.size(), options.data()) != 0) {
    fail("NVRTC cannot compile the kernels: {}",
         output_of(program, api.get_log_size, api.get_log).c_str());
  }
  return is_exact ? output_of(program, api.get_cubin_size, api.get_cubin)
                  : output_of(program, api.get_ptx_size, api.get_ptx);
}

}  // namespace plait::backend::cuda
