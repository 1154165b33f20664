#include <llvm-c/TargetMachine.h>
#include <unistd.h>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"

namespace plait::backend {
namespace {

/// Many virtual machines and Arm systems do not tell.
std::int64_t cache_bytes(int name, std::int64_t otherwise) {
  const std::int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : otherwise;
}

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

Target detect_host() {
  const Target cpu = {.triple = take_message(LLVMGetDefaultTargetTriple()),
                      .cpu = take_message(LLVMGetHostCPUName()),
                      .features = take_message(LLVMGetHostCPUFeatures())};
  Target target = family_of(cpu);
  target.triple = cpu.triple;
  target.cpu = cpu.cpu;
  target.features = cpu.features;
  target.dot_product = dot_product_of(target);
  target.level1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, target.level1_bytes);
  target.level2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, target.level2_bytes);
  return target;
}

}  // namespace

const Target& host_target() {
  static const Target target = detect_host();
  return target;
}

}  // namespace plait::backend
