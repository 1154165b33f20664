#include "target/target.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.hpp"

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
  // LLVM detects nothing where the system hides its CPU, as a sandbox may. Each one has NEON.
  const std::string known = detected.empty() ? "+neon" : detected;
  // The last word on a feature holds, also against those that the CPU's name implies.
  return known + (has_dot_product ? ",+dotprod" : ",-dotprod") + ",-sve,-sve2,-sme";
}

std::string features_up_to(std::string_view isa, std::string features) {
  // How the names of the features start that each leaves out.
  static const std::map<std::string_view, std::vector<std::string>> left_out = {
      {"avx2", {"avx512", "avx10", "amx", "avxvnni"}},
      {"avx2_vnni", {"avx512", "avx10", "amx"}},
      {"avx512", {"avx512vnni", "avx10", "amx", "avxvnni"}},
      {"avx512_vnni", {}}};
  const auto found = left_out.find(isa);
  if (found == left_out.end()) {
    fail("PLAIT_MAX_ISA is \"{}\", but must be one of {}", isa,
         fmt::join(left_out | std::views::keys, ", "));
  }
  for (const std::string& start : found->second) {
    for (std::size_t at = 0; (at = features.find("+" + start, at)) != std::string::npos;) {
      features[at] = '-';
    }
  }
  return features;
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
