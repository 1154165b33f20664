#include <llvm-c/TargetMachine.h>

#include <cstdlib>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"
#include "platform/machine.hpp"

namespace plait::backend {
namespace {

Target detect_host() {
  const std::string triple = take_message(LLVMGetDefaultTargetTriple());
  std::string features = take_message(LLVMGetHostCPUFeatures());
  if (triple.starts_with("aarch64")) {
    features = arm_host_features(features, platform::arm_capabilities());
  }
  if (const char* isa = std::getenv("PLAIT_MAX_ISA"); isa != nullptr && *isa != 0) {
    features = features_up_to(isa, features);
  }
  Target target = target_for(triple, take_message(LLVMGetHostCPUName()), features);
  target.level1_bytes =
      platform::cache_bytes(platform::DataCache::level1).value_or(target.level1_bytes);
  target.level2_bytes =
      platform::cache_bytes(platform::DataCache::level2).value_or(target.level2_bytes);
  return target;
}

}  // namespace

const Target& host_target() {
  static const Target target = detect_host();
  return target;
}

}  // namespace plait::backend
