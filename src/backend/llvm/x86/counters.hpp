#pragma once

namespace llvm {
class LoopInfo;
}

namespace plait::backend::x86 {

/// Strength reduction. A loop gets a counter for each stride that its index is multiplied by, and
/// tests one of those if nothing else needs the index:
///
///     for (i = 0; i != n; ++i)          for (j = 0, k = 0; j != 16 * n; j += 16, k += s)
///       a[16 * i] = b[s * i];      ->     a[j] = b[k];
///
/// Lowering has already split each address into what the loop changes and what it does not, so
/// this is all that is left of LLVM's own pass, which would take a quarter of compiling.
void add_counters(const llvm::LoopInfo& loops);

}  // namespace plait::backend::x86
