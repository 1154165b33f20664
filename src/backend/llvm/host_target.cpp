#include <llvm-c/TargetMachine.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"

namespace plait::backend {
namespace {

/// Many virtual machines and Arm systems do not tell.
std::int64_t cache_bytes(int name, std::int64_t otherwise) {
  const std::int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : otherwise;
}

Target detect_host() {
  const std::string triple = take_message(LLVMGetDefaultTargetTriple());
  std::string features = take_message(LLVMGetHostCPUFeatures());
  if (triple.starts_with("aarch64")) features = arm_host_features(features, getauxval(AT_HWCAP));
  if (const char* isa = std::getenv("PLAIT_MAX_ISA"); isa != nullptr && *isa != 0) {
    features = features_up_to(isa, features);
  }
  Target target = target_for(triple, take_message(LLVMGetHostCPUName()), features);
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
