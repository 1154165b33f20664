#include "backend/opencl/faulty_drivers.hpp"

#include <charconv>

#include "base/error.hpp"

namespace plait::backend::opencl {

void require_sound_driver(std::string_view device_version, const std::string& driver_version,
                          std::string_view pocl_method) {
  // On a CPU, these releases' default way of running a work-group mishandles some barriers.
  constexpr int first_faulty_pocl = 6;
  int release = 0;
  std::from_chars(driver_version.data(), driver_version.data() + driver_version.size(), release);
  const bool is_pocl_on_a_cpu = device_version.find("PoCL HSTR: cpu") != std::string_view::npos;
  // Setting the variable here would race with the program's other threads.
  if (is_pocl_on_a_cpu && release >= first_faulty_pocl && pocl_method != "cbs") {
    fail(
        "PoCL {} gives wrong results for some reductions and attentions; set the environment "
        "variable POCL_WORK_GROUP_METHOD=cbs, with which it does not",
        driver_version);
  }
}

}  // namespace plait::backend::opencl
