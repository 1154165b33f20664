#pragma once

// What the libraries that Plait loads at run time are called, and where they are installed. Each
// list has the files to try, in order.

#include <string>
#include <vector>

namespace plait::platform {

std::vector<std::string> cuda_driver_files();

/// For a library of NVIDIA's toolkit, such as "nvrtc", in the order of `major_versions`. Each
/// version is sought on the library path, in the toolkit's folder, and among NVIDIA's pip wheels.
std::vector<std::string> cuda_toolkit_files(const std::string& library,
                                            const std::vector<int>& major_versions);

/// The name of the file that lies beside NVRTC of this version.
std::string nvrtc_builtins_file(int major, int minor);

std::vector<std::string> opencl_loader_files();

/// Whether OpenCL's loader has been told of any driver. It starts none.
bool has_opencl_drivers();

std::vector<std::string> open_mpi_files();

}  // namespace plait::platform
