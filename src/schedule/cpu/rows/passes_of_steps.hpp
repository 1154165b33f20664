#pragma once

#include <vector>

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// One loop along a row, for the reductions from step `begin` to `reduced`, of which none needs
/// another. The steps from there to `end` follow from them. A pass without a reduction has no loop.
struct Pass {
  int begin = 0;
  int reduced = 0;
  int end = 0;
};

std::vector<Pass> passes_of(const KernelWriter& writer);

/// The kernel's kept values that a later pass should load, rather than compute again.
std::vector<KeptValue> worth_keeping(const KernelWriter& writer, const std::vector<Pass>& passes);

}  // namespace plait::schedule::cpu
