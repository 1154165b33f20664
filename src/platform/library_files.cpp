#include "platform/library_files.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <sys/auxv.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <span>

namespace plait::platform {
namespace {

using Path = std::filesystem::path;

void add_matches(const Path& pattern, std::vector<std::string>& files) {
  glob_t matches = {};
  if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
    for (const char* file : std::span(matches.gl_pathv, matches.gl_pathc)) files.emplace_back(file);
  }
  globfree(&matches);
}

/// Patterns for the folders in which pip may have put wheels: the one that holds Plait's own
/// package, and those of the running Python and of the active environment.
std::vector<Path> package_folders() {
  Dl_info own = {};
  dladdr(std::bit_cast<void*>(&add_matches), &own);
  std::vector<Path> folders = {Path(own.dli_fname).parent_path().parent_path()};

  // Unlike /proc/self/exe, this does not follow a virtual environment's link to its interpreter.
  const Path program = std::bit_cast<const char*>(getauxval(AT_EXECFN));
  std::vector<Path> prefixes = {program.parent_path().parent_path()};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* const prefix = std::getenv(variable)) prefixes.emplace_back(prefix);
  }
  for (const Path& prefix : prefixes) folders.push_back(prefix / "lib/python3*/*-packages");
  // No library is to come from wherever the program happens to run.
  std::erase_if(folders, [](const Path& folder) { return folder.is_relative(); });
  return folders;
}

}  // namespace

std::vector<std::string> cuda_driver_files() { return {"libcuda.so.1"}; }

std::vector<std::string> cuda_toolkit_files(const std::string& library,
                                            const std::vector<int>& major_versions) {
  const char* const home = std::getenv("CUDA_HOME");
  const Path toolkit = home != nullptr && *home != 0 ? home : "/usr/local/cuda";
  std::vector<std::string> files;
  for (const int major : major_versions) {
    const std::string name = "lib" + library + ".so." + std::to_string(major);
    files.insert(files.end(), {name, toolkit / "lib64" / name, toolkit / "lib" / name});
    for (const Path& folder : package_folders()) add_matches(folder / "nvidia/*/lib" / name, files);
  }
  return files;
}

std::string nvrtc_builtins_file(int major, int minor) {
  return "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
}

std::vector<std::string> opencl_loader_files() { return {"libOpenCL.so.1", "libOpenCL.so"}; }

bool has_opencl_drivers() {
  if (std::getenv("OCL_ICD_FILENAMES") != nullptr) return true;
  // This names the loader's folder of drivers, or a single driver.
  const char* const chosen = std::getenv("OCL_ICD_VENDORS");
  std::error_code error;
  const std::filesystem::directory_iterator vendors(
      chosen != nullptr ? chosen : "/etc/OpenCL/vendors", error);
  if (error) return chosen != nullptr;
  return std::ranges::any_of(vendors,
                             [](const auto& file) { return file.path().extension() == ".icd"; });
}

std::vector<std::string> open_mpi_files() { return {"libmpi.so.40"}; }

}  // namespace plait::platform
