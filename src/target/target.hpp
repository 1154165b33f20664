#pragma once

#include <plait/device.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/dtype.hpp"

namespace plait {

/// The widest exact way in which a CPU sums products of small integers into each i32 lane.
enum class DotProduct : std::uint8_t {
  /// Two of i16 by i16.
  pairs,
  /// Four of u8 by i8: x86's VNNI.
  mixed_bytes,
  /// Four of i8 by i8: Arm's SDOT.
  signed_bytes,
};

/// What schedules know of a GPU, and what names it.
struct GpuTarget {
  Device device = Device::opencl;
  int index = 0;
  std::string name = {};
  /// All else that its code depends on: the architecture, and the compiler's version.
  std::string toolchain = {};

  /// The items of a work group: a power of two, from 16 to 256.
  int group_size = 256;
  int compute_units = 1;
  bool has_f64 = true;
  /// Whether its library multiplies matrices, and whether that may use TF32.
  bool has_blas = false;
  bool tf32 = false;
  /// In bytes, if its driver has such a limit. OpenCL's may be a quarter of the memory.
  std::optional<std::int64_t> largest_allocation = std::nullopt;

  /// So many groups keep it busy while some wait for memory.
  [[nodiscard]] std::int64_t busy_groups() const { return 2 * std::int64_t{compute_units}; }
};

/// What schedules know of a CPU, and what the back end needs to name it. A schedule for one target
/// gives right code on any other, so `triple`, `cpu` and `features` may be swapped freely.
struct Target {
  std::string triple;
  std::string cpu;
  /// As LLVM spells them: "+avx2,+fma".
  std::string features;
  /// The CPU to order instructions for, if it is not `cpu`.
  std::string tune = {};

  int vector_bytes = 16;
  int vector_registers = 16;
  std::int64_t level1_bytes = 32 << 10;
  std::int64_t level2_bytes = 512 << 10;
  DotProduct dot_product = DotProduct::pairs;
  /// If set, the kernels run there, and the CPU runs only the host routine.
  std::optional<GpuTarget> gpu = std::nullopt;

  /// Whether `features` turns `name` on.
  [[nodiscard]] bool has_feature(std::string_view name) const;

  /// The lanes of a vector of `dtype`; never more than those of f32, so that the dtypes within a
  /// kernel share one count.
  [[nodiscard]] int lanes(DType dtype) const;
};

/// Typical members of the three families.
Target avx2_target();
Target avx512_target();
Target neon_target();

/// Linux's `HWCAP_ASIMDDP`.
inline constexpr std::uint64_t arm_dot_product_capability = 1U << 20;

/// LLVM's features for an Arm host, given the kernel's `AT_HWCAP`. LLVM does not look for the dot
/// product there. SVE is off, as the schedules are NEON's.
std::string arm_host_features(const std::string& detected, std::uint64_t hardware_capabilities);

/// `features`, without those of x86 that lie beyond `isa`: "avx2", "avx2_vnni", "avx512" or
/// "avx512_vnni". Throws `Error` for any other name.
std::string features_up_to(std::string_view isa, std::string features);

/// That CPU, with the caches that are typical of its family.
Target target_for(std::string triple, std::string cpu, std::string features);

}  // namespace plait
