#pragma once

#include <cstdint>
#include <string>

#include "base/dtype.hpp"

namespace plait {

/// What schedules know of a CPU, and what the back end needs to name it. A schedule for one target
/// gives right code on any other, so `triple`, `cpu` and `features` may be swapped freely.
struct Target {
  std::string triple;
  std::string cpu;
  /// As LLVM spells them: "+avx2,+fma".
  std::string features;

  int vector_bytes = 16;
  int vector_registers = 16;
  std::int64_t level1_bytes = 32 << 10;
  std::int64_t level2_bytes = 512 << 10;

  /// The lanes of a vector of `dtype`; never more than those of f32, so that the dtypes within a
  /// kernel share one count.
  [[nodiscard]] int lanes(DType dtype) const;
};

/// Typical members of the three families.
Target avx2_target();
Target avx512_target();
Target neon_target();

}  // namespace plait
