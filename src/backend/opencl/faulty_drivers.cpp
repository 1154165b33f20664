#include "backend/opencl/faulty_drivers.hpp"

#include <charconv>

#include "base/error.hpp"

namespace plait::backend::opencl {

void require_sound_driver(std::string_view device_version, const std::string& driver_version,
                          std::string_view pocl_method) {
  if (device_version.find("PoCL HSTR: cpu") == std::string_view::npos) return;
  int release = 0;
  std::from_chars(driver_version.data(), driver_version.data() + driver_version.size(), release);
  // On a CPU, 7.1's default way to run a work-group mishandles some barriers, and in 6.0 `cbs` does
  // too. Setting the variable here would race with other threads.
  if (release == 6) {
    fail("PoCL {} gives wrong results for some kernels; use another release", driver_version);
  }
  if (release > 6 && pocl_method != "cbs") {
    fail(
        "PoCL {} gives wrong results for some reductions; set the environment variable "
        "POCL_WORK_GROUP_METHOD=cbs, with which it does not",
        driver_version);
  }
}

}  // namespace plait::backend::opencl
