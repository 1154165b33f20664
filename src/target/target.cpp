#include "target/target.hpp"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

Target family_of(const Target& cpu) {
  if (cpu.triple.starts_with("aarch64")) return neon_target();
  if (cpu.has_feature("avx512f")) return avx512_target();
  return cpu.has_feature("avx") ? avx2_target() : Target{};
}

DotProduct dot_product_of(const Target& target) {
  if (target.has_feature("dotprod")) return DotProduct::signed_bytes;
  const bool has_vnni = target.has_feature(target.vector_bytes == 64 ? "avx512vnni" : "avxvnni");
  return has_vnni ? DotProduct::mixed_bytes : DotProduct::pairs;
}

}  // namespace

bool Target::has_feature(std::string_view name) const {
  const auto last = [&](char sign) {
    return static_cast<std::ptrdiff_t>((features + ",").rfind(sign + std::string(name) + ","));
  };
  return last('+') > last('-');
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

std::string arm_host_features(const std::string& detected, std::uint64_t hardware_capabilities) {
  const bool has_dot_product = (hardware_capabilities & arm_dot_product_capability) != 0;
  // The last word on a feature holds, also against those that the CPU's name implies.
  return detected + (has_dot_product ? ",+dotprod" : ",-dotprod") + ",-sve,-sve2,-sme";
}

Target target_for(std::string triple, std::string cpu, std::string features) {
  Target target = family_of({.triple = triple, .features = features});
  target.triple = std::move(triple);
  target.cpu = std::move(cpu);
  target.features = std::move(features);
  target.dot_product = dot_product_of(target);
  return target;
}

}  // namespace plait
