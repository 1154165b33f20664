#include <cstdlib>

namespace {

/// Every test compiles afresh, and none touches the user's cache. Those of the cache have their
/// own.
[[maybe_unused]] const int disk_cache_is_off = setenv("PLAIT_CACHE_MIB", "0", 1);
[[maybe_unused]] const int llvm_verifies = setenv("PLAIT_VERIFY", "1", 1);
/// Kernels divide their work as they would on a larger machine.
[[maybe_unused]] const int threads_are_exact = setenv("PLAIT_EXACT_THREADS", "1", 1);

}  // namespace
