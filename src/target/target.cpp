#include "target/target.hpp"

#include <algorithm>

namespace plait {

int Target::lanes(DType dtype) const {
  return vector_bytes / static_cast<int>(std::max(byte_size(dtype), sizeof(float)));
}

Target avx2_target() {
  return {.triple = "x86_64-unknown-linux-gnu", .cpu = "x86-64-v3", .vector_bytes = 32};
}

Target avx512_target() {
  return {.triple = "x86_64-unknown-linux-gnu",
          .cpu = "x86-64-v4",
          .vector_bytes = 64,
          .vector_registers = 32,
          .level2_bytes = 1 << 20};
}

Target neon_target() {
  return {.triple = "aarch64-unknown-linux-gnu",
          .cpu = "generic",
          .features = "+neon",
          .vector_bytes = 16,
          .vector_registers = 32,
          .level1_bytes = 64 << 10};
}

}  // namespace plait
