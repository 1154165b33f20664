#pragma once

#include <string>
#include <string_view>

namespace plait::backend::opencl {

/// Throws `Error` for a driver that is known to give wrong results as it is set up.
/// `device_version` and `driver_version` are OpenCL's properties of those names, and `pocl_method`
/// is the value of POCL_WORK_GROUP_METHOD.
void require_sound_driver(std::string_view device_version, const std::string& driver_version,
                          std::string_view pocl_method);

}  // namespace plait::backend::opencl
