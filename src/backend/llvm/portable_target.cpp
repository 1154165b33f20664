#include "backend/llvm/portable_target.hpp"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Triple.h>

#include <span>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"
#include "backend/llvm/triple.hpp"

namespace plait::backend {
namespace {

struct Feature {
  const char* name;
  /// Among `FeatureBits`.
  int word;
  std::uint32_t bits;
};

// The last three rows say that the system saves the wider registers.
constexpr auto x86_features = std::to_array<Feature>({
    {"sse2", 0, 0},
    {"sse3", 0, 1U << 0},
    {"ssse3", 0, 1U << 9},
    {"fma", 0, 1U << 12},
    {"sse4.1", 0, 1U << 19},
    {"sse4.2", 0, 1U << 20},
    {"popcnt", 0, 1U << 23},
    {"avx", 0, 1U << 28},
    {"f16c", 0, 1U << 29},
    {"bmi", 1, 1U << 3},
    {"avx2", 1, 1U << 5},
    {"bmi2", 1, 1U << 8},
    {"avx512f", 1, 1U << 16},
    {"avx512dq", 1, 1U << 17},
    {"avx512cd", 1, 1U << 28},
    {"avx512bw", 1, 1U << 30},
    {"avx512vl", 1, 1U << 31},
    {"avx512vbmi", 2, 1U << 1},
    {"avx512vnni", 2, 1U << 11},
    {"avxvnni", 3, 1U << 4},
    {"lzcnt", 4, 1U << 5},
    {"avx", 0, 1U << 27},
    {"avx", 5, 0x06},
    {"avx512f", 5, 0xe0},
});
constexpr auto arm_features =
    std::to_array<Feature>({{"neon", 0, 1U << 1}, {"dotprod", 0, 1U << 20}});

bool is_arm(const Target& target) { return target.triple.starts_with("aarch64"); }

std::span<const Feature> features_of(const Target& target) {
  if (is_arm(target)) return arm_features;
  return x86_features;
}

std::string linux_triple(const std::string& text) {
  const llvm::Triple triple(llvm::Triple::normalize(text));
  const bool is_known =
      triple.getArch() == llvm::Triple::x86_64 || triple.getArch() == llvm::Triple::aarch64;
  const bool is_bare = text.find('-') == std::string::npos;
  if (!is_known || !(triple.isOSLinux() || is_bare) || triple.isX32() || triple.isAndroid()) {
    fail("cannot compile for \"{}\": the targets are x86_64-linux-gnu and aarch64-linux-gnu", text);
  }
  return triple.isAArch64() ? neon_target().triple : avx2_target().triple;
}

Target named_target(const std::string& triple, const std::string& cpu) {
  start_llvm();
  std::string error;
  const llvm::Target* architecture =
      llvm::TargetRegistry::lookupTarget(TripleArgument(triple), error);
  const auto describe = [&](const std::string& name) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        architecture->createMCSubtargetInfo(TripleArgument(triple), name, ""));
  };
  // Asked apart, as LLVM would print a warning and go on.
  if (!describe("")->isCPUStringValid(cpu)) fail("LLVM knows no CPU \"{}\" for {}", cpu, triple);
  std::string features;
  for (const llvm::SubtargetFeatureKV& feature : describe(cpu)->getEnabledProcessorFeatures()) {
    features += fmt::format("+{},", feature.Key);
  }
  return target_for(triple, cpu, features);
}

Target chosen_target(const std::string& triple, const std::string& cpu) {
  const std::string own_triple = linux_triple(host_target().triple);
  const std::string wanted = triple.empty() ? own_triple : linux_triple(triple);
  if (wanted == own_triple && (cpu == "native" || (cpu.empty() && triple.empty())))
    return host_target();
  const Target typical = wanted == neon_target().triple ? neon_target() : avx2_target();
  return named_target(wanted, cpu.empty() ? typical.cpu : cpu);
}

}  // namespace

Target portable_target(const std::string& triple, const std::string& cpu) {
  const Target whole = chosen_target(triple, cpu);
  Target target = baseline_of(whole);
  target.tune = whole.cpu;
  for (const Feature& feature : features_of(whole)) {
    if (!whole.has_feature(feature.name) || target.has_feature(feature.name)) continue;
    target.features += fmt::format("{}+{}", target.features.empty() ? "" : ",", feature.name);
  }
  return target;
}

Target baseline_of(const Target& target) {
  Target baseline = target;
  baseline.cpu = is_arm(target) ? "generic" : "x86-64";
  baseline.features.clear();
  baseline.tune.clear();
  return baseline;
}

FeatureBits required_bits(const Target& target) {
  FeatureBits bits = {};
  for (const Feature& feature : features_of(target)) {
    if (target.has_feature(feature.name)) bits.at(feature.word) |= feature.bits;
  }
  return bits;
}

}  // namespace plait::backend
