#pragma once

#include <string>
#include <vector>

namespace plait::backend::cuda {

/// The files to try for a library of NVIDIA's toolkit, such as "libnvrtc", in the order of
/// `major_versions`. Each version is sought on the library path, in the toolkit's folder, and among
/// NVIDIA's pip wheels.
std::vector<std::string> toolkit_files(const std::string& stem,
                                       const std::vector<int>& major_versions);

}  // namespace plait::backend::cuda
