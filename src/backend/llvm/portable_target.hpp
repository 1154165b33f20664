#pragma once

// Targets for code that runs elsewhere. It may use only instructions that it can check for there.

#include <array>
#include <cstdint>
#include <string>

#include "target/target.hpp"

namespace plait::backend {

/// As `StandaloneOptions` describes `triple` and `cpu`. Throws `Error` for unknown ones.
Target portable_target(const std::string& triple, const std::string& cpu);

/// What every CPU of that architecture can run.
Target baseline_of(const Target& target);

/// The bits that must be set in each word that describes a CPU. On x86 the words are ECX of CPUID's
/// leaf 1, EBX and ECX of leaf 7.0, EAX of leaf 7.1, ECX of leaf 0x80000001, and XCR0. On AArch64
/// the first is AT_HWCAP.
using FeatureBits = std::array<std::uint32_t, 6>;
FeatureBits required_bits(const Target& target);

}  // namespace plait::backend
