#pragma once

// The part of OpenCL 1.2 that Plait uses, declared here so that building needs no SDK.

#include <cstddef>
#include <cstdint>

#include "platform/dynamic_library.hpp"
#include "platform/library_files.hpp"

namespace plait::backend::opencl {

using Handle = void*;
using Status = std::int32_t;
using Count = std::uint32_t;
using Flags = std::uint64_t;

enum DeviceQuery : std::uint32_t {
  device_type = 0x1000,
  max_compute_units = 0x1002,
  max_work_group_size = 0x1004,
  max_allocation_size = 0x1010,
  single_fp_config = 0x101B,
  global_memory_size = 0x101F,
  device_name = 0x102B,
  driver_version = 0x102D,
  device_version = 0x102F,
  double_fp_config = 0x1032,
};

inline constexpr Flags gpu_type = 1 << 2;
inline constexpr Flags all_types = 0xFFFFFFFF;
inline constexpr Flags rounds_division_correctly = 1 << 7;
inline constexpr Flags read_and_write = 1;
inline constexpr std::uint32_t build_log = 0x1183;
inline constexpr std::uint32_t kernel_group_size = 0x11B0;
inline constexpr std::uint32_t blocking = 1;

/// A failed allocation on the device or on the host, or a buffer beyond the device's limit.
constexpr bool is_out_of_memory(Status status) {
  return status == -4 || status == -5 || status == -6 || status == -61;
}

struct Api {
  using Size = std::size_t;

  platform::DynamicLibrary library = {"OpenCL", platform::opencl_loader_files()};

  Status (*get_platforms)(Count, Handle*, Count*) = library["clGetPlatformIDs"];
  Status (*get_devices)(Handle, Flags, Count, Handle*, Count*) = library["clGetDeviceIDs"];
  Status (*get_device_info)(Handle, DeviceQuery, Size, void*, Size*) = library["clGetDeviceInfo"];
  Handle (*create_context)(void*, Count, const Handle*, void*, void*,
                           Status*) = library["clCreateContext"];
  Handle (*create_queue)(Handle, Handle, Flags, Status*) = library["clCreateCommandQueue"];

  Handle (*create_buffer)(Handle, Flags, Size, void*, Status*) = library["clCreateBuffer"];
  Status (*release_buffer)(Handle) = library["clReleaseMemObject"];

  Handle (*create_program)(Handle, Count, const char**, const Size*,
                           Status*) = library["clCreateProgramWithSource"];
  Status (*build_program)(Handle, Count, const Handle*, const char*, void*,
                          void*) = library["clBuildProgram"];
  Status (*get_build_info)(Handle, Handle, std::uint32_t, Size, void*,
                           Size*) = library["clGetProgramBuildInfo"];
  Status (*release_program)(Handle) = library["clReleaseProgram"];
  Handle (*create_kernel)(Handle, const char*, Status*) = library["clCreateKernel"];
  Status (*set_argument)(Handle, Count, Size, const void*) = library["clSetKernelArg"];
  Status (*get_kernel_info)(Handle, Handle, std::uint32_t, Size, void*,
                            Size*) = library["clGetKernelWorkGroupInfo"];
  Status (*release_kernel)(Handle) = library["clReleaseKernel"];

  // The last three parameters of each are for events.
  Status (*enqueue_kernel)(Handle, Handle, Count, const Size*, const Size*, const Size*, Count,
                           void*, void*) = library["clEnqueueNDRangeKernel"];
  Status (*enqueue_write)(Handle, Handle, std::uint32_t, Size, Size, const void*, Count, void*,
                          void*) = library["clEnqueueWriteBuffer"];
  Status (*enqueue_read)(Handle, Handle, std::uint32_t, Size, Size, void*, Count, void*,
                         void*) = library["clEnqueueReadBuffer"];
  Status (*enqueue_copy)(Handle, Handle, Handle, Size, Size, Size, Count, void*,
                         void*) = library["clEnqueueCopyBuffer"];
  Status (*enqueue_fill)(Handle, Handle, const void*, Size, Size, Size, Count, void*,
                         void*) = library["clEnqueueFillBuffer"];
  Status (*finish)(Handle) = library["clFinish"];
};

inline const Api& api() {
  static const Api loaded;
  return loaded;
}

}  // namespace plait::backend::opencl
