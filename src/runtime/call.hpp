#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/abi.hpp"
#include "runtime/call_memory.hpp"
#include "runtime/idle_workspaces.hpp"
#include "runtime/undo_log.hpp"

namespace plait::runtime {

/// One launch; seconds from the start of the call.
struct LaunchTime {
  int site = 0;
  std::int64_t tasks = 0;
  double start = 0;
  double duration = 0;
};

struct CallOptions {
  int threads = 1;
  int output_count = 0;
  bool time_launches = false;
  /// Serves `Services::call_native`, and throws to fail.
  std::function<void(std::int32_t function, const std::int64_t* arguments)> call_native;
  /// If set, it is called before each kernel starts. It must not throw.
  std::function<void(int site)> before_launch = nullptr;
  MemoryTerms memory = {};
  /// As in `RunOptions`; null or empty to go on to the end.
  const std::function<bool()>* should_stop = nullptr;
};

struct CallResult {
  std::int32_t status = 0;
  /// The least of those that kernels have reported, so that it does not depend on the threads.
  std::optional<FailureReport> failure;
  /// What a service has thrown, if that is why the call failed.
  std::exception_ptr error;
  /// The memory of each output that was allocated; on a GPU, a `GpuMemory`, or null for one that
  /// has taken its offer.
  std::vector<std::shared_ptr<void>> outputs;
  std::int64_t workspace_bytes = 0;
  std::vector<LaunchTime> launches;
  /// Puts the arguments that were updated in place back as they were.
  UndoLog undo_log;

  /// The value that goes with `status`, if it has one.
  [[nodiscard]] std::optional<std::int64_t> value_at_fault() const {
    return failure && failure->status == status ? std::optional(failure->value) : std::nullopt;
  }
};

/// Calls one compiled program, from any number of threads. Each concurrent call has a workspace of
/// its own, which later calls reuse: a call at a size seen lately allocates only its outputs.
class Caller {
 public:
  explicit Caller(Entry entry);

  CallResult call(void* const* buffers, const std::int64_t* integers,
                  const CallOptions& options) const;

 private:
  Entry entry_;
  std::shared_ptr<SpareResults> spare_results_ = std::make_shared<SpareResults>();
  mutable IdleWorkspaces idle_;
};

}  // namespace plait::runtime
