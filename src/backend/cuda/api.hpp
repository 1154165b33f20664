#pragma once

// The parts of CUDA 12's driver, NVRTC and cuBLAS that Plait uses, declared here so that building
// needs no toolkit. Each function gives 0 for success.

#include <cstddef>
#include <cstdint>

#include "platform/dynamic_library.hpp"
#include "platform/library_files.hpp"

namespace plait::backend::cuda {

using Handle = void*;
using Pointer = std::int64_t;
using Size = std::size_t;

inline constexpr int oldest_major_version = 12;
inline constexpr int newest_major_version = 13;
/// The toolkit of that version supports no older GPU.
inline constexpr int least_capability_of_newest = 75;

enum Attribute : int { multiprocessors = 16, capability_major = 75, capability_minor = 76 };
inline constexpr int out_of_memory = 2;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr int capture_this_thread = 1;

struct Driver {
  platform::DynamicLibrary library = {"NVIDIA's driver", platform::cuda_driver_files()};

  int (*init)(unsigned) = library["cuInit"];
  int (*get_version)(int*) = library["cuDriverGetVersion"];
  int (*get_error_text)(int, const char**) = library["cuGetErrorString"];
  int (*count_devices)(int*) = library["cuDeviceGetCount"];
  int (*get_device)(int*, int) = library["cuDeviceGet"];
  int (*get_name)(char*, int, int) = library["cuDeviceGetName"];
  int (*get_attribute)(int*, Attribute, int) = library["cuDeviceGetAttribute"];
  int (*get_memory)(Size*, int) = library["cuDeviceTotalMem_v2"];

  int (*retain_context)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  int (*push_context)(Handle) = library["cuCtxPushCurrent_v2"];
  int (*pop_context)(Handle*) = library["cuCtxPopCurrent_v2"];
  int (*create_stream)(Handle*, unsigned) = library["cuStreamCreate"];
  int (*synchronize)(Handle) = library["cuStreamSynchronize"];

  int (*allocate)(Pointer*, Size) = library["cuMemAlloc_v2"];
  int (*deallocate)(Pointer) = library["cuMemFree_v2"];
  int (*allocate_pinned)(void**, Size, unsigned) = library["cuMemHostAlloc"];
  int (*write)(Pointer, const void*, Size, Handle) = library["cuMemcpyHtoDAsync_v2"];
  int (*read)(void*, Pointer, Size, Handle) = library["cuMemcpyDtoHAsync_v2"];
  int (*copy)(Pointer, Pointer, Size, Handle) = library["cuMemcpyDtoDAsync_v2"];

  int (*load_module)(Handle*, const void*) = library["cuModuleLoadData"];
  int (*unload_module)(Handle) = library["cuModuleUnload"];
  int (*get_function)(Handle*, Handle, const char*) = library["cuModuleGetFunction"];
  /// The grid and the group, each in three dimensions, and then dynamic shared memory.
  int (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                Handle, void**, void**) = library["cuLaunchKernel"];

  int (*begin_capture)(Handle, int) = library["cuStreamBeginCapture_v2"];
  int (*end_capture)(Handle, Handle*) = library["cuStreamEndCapture"];
  int (*instantiate_graph)(Handle*, Handle, std::uint64_t) = library["cuGraphInstantiateWithFlags"];
  int (*launch_graph)(Handle, Handle) = library["cuGraphLaunch"];
  int (*destroy_graph)(Handle) = library["cuGraphDestroy"];
  int (*destroy_instance)(Handle) = library["cuGraphExecDestroy"];
};

struct Nvrtc {
  platform::DynamicLibrary library;

  int (*get_version)(int*, int*) = library["nvrtcVersion"];
  int (*count_architectures)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*get_architectures)(int*) = library["nvrtcGetSupportedArchs"];
  int (*create)(Handle*, const char*, const char*, int, void*,
                void*) = library["nvrtcCreateProgram"];
  int (*compile)(Handle, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*get_log_size)(Handle, Size*) = library["nvrtcGetProgramLogSize"];
  int (*get_log)(Handle, char*) = library["nvrtcGetProgramLog"];
  int (*get_cubin_size)(Handle, Size*) = library["nvrtcGetCUBINSize"];
  int (*get_cubin)(Handle, char*) = library["nvrtcGetCUBIN"];
  int (*get_ptx_size)(Handle, Size*) = library["nvrtcGetPTXSize"];
  int (*get_ptx)(Handle, char*) = library["nvrtcGetPTX"];
  int (*destroy)(Handle*) = library["nvrtcDestroyProgram"];
};

enum BlasConstant : int {
  major_version_property = 0,
  real_f32 = 0,
  compute_f32 = 68,
  compute_tf32 = 77,
  default_algorithm = -1
};

struct Cublas {
  using Long = std::int64_t;

  platform::DynamicLibrary library;

  int (*get_property)(BlasConstant, int*) = library["cublasGetProperty"];
  int (*create)(Handle*) = library["cublasCreate_v2"];
  int (*set_stream)(Handle, Handle) = library["cublasSetStream_v2"];
  int (*set_workspace)(Handle, Pointer, Size) = library["cublasSetWorkspace_v2"];
  /// Column-major. Each matrix is an address, a dtype, the stride of its columns and that of its
  /// batch.
  int (*multiply)(Handle, int transposes_a, int transposes_b, Long m, Long n, Long k,
                  const float* alpha, Pointer a, BlasConstant, Long, Long, Pointer b, BlasConstant,
                  Long, Long, const float* beta, Pointer c, BlasConstant, Long, Long, Long batch,
                  BlasConstant compute,
                  BlasConstant algorithm) = library["cublasGemmStridedBatchedEx_64"];
};

/// Each throws an `Error` that says why it is missing. The driver has been initialized.
const Driver& driver();
const Nvrtc& nvrtc();
const Cublas& cublas();

/// Throws `Error` unless `status`, of the driver, is 0.
void check(int status, const std::string& subject, const char* action);
/// The same, for a question about a GPU.
void require_described(int status);

int device_count();
int device_at(int index);
int attribute_of(int index, Attribute attribute);
/// Such as 90, for sm_90.
int capability_of(int index);

}  // namespace plait::backend::cuda
