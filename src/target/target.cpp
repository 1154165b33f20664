#include "target/target.hpp"

#include <algorithm>

namespace plait {

bool Target::has_feature(std::string_view name) const {
  return (features + ",").find("+" + std::string(name) + ",") != std::string::npos;
}

int Target::lanes(DType dtype) const {
  return vector_bytes / static_cast<int>(std::max(byte_size(dtype), sizeof(float)));
}

Target avx2_target() {
  return {.triple = "x86_64-unknown-linux-gnu",
          .cpu = "x86-64-v3",
          .features = "+sse2,+avx2",
          .vector_bytes = 32};
}

Target avx512_target() {
  return {.triple = "x86_64-unknown-linux-gnu",
          .cpu = "x86-64-v4",
          .features = "+sse2,+avx2,+avx512bw,+avx512vnni",
          .vector_bytes = 64,
          .vector_registers = 32,
          .level2_bytes = 1 << 20,
          .dot_product = DotProduct::mixed_bytes};
}

Target neon_target() {
  return {.triple = "aarch64-unknown-linux-gnu",
          .cpu = "generic",
          .features = "+neon,+dotprod",
          .vector_bytes = 16,
          .vector_registers = 32,
          .level1_bytes = 64 << 10,
          .dot_product = DotProduct::signed_bytes};
}

}  // namespace plait
