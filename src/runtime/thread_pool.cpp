#include "runtime/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/float_mode.hpp"
#include "platform/machine.hpp"
#include "platform/process.hpp"
#include "runtime/cores.hpp"
#include "runtime/crew.h"

namespace plait::runtime {
namespace {

constexpr int most_workers = platform::most_cores - 1;

/// Asking the system for the cores takes as long as a small call, and the answer seldom changes.
constexpr unsigned calls_between_countings = 256;

void* serve_in_default_mode(void* worker) {
  const DefaultFloatMode mode;  // A thread starts in the mode of the one that made it.
  return plait_serve_(worker);
}

// The pool has no destructor, so it outlives its workers and serves callers during exit. Only the
// pages of the workers that were started take memory.
plait_worker_ process_workers[most_workers];
constinit plait_crew_ process_crew = [] {
  plait_crew_ crew = {};
  crew.workers = process_workers;
  crew.capacity = most_workers;
  crew.serve = serve_in_default_mode;
  return crew;
}();

thread_local bool is_caller = false;

/// A forked child has none of the workers, and no thread but this one.
void forget_other_threads() {
  std::memset(process_workers, 0, sizeof(plait_worker_) * process_crew.cores);
  process_crew.cores = process_crew.rivals = 0;
  process_crew.callers = is_caller ? 1 : 0;
}

/// The pool has as many cores as the least restricted of its callers.
void look_for_cores(int threads) {
  [[maybe_unused]] static const bool is_registered = [] {
    platform::call_in_forked_children(forget_other_threads);
    return true;
  }();
  thread_local unsigned calls = 0;
  const std::atomic_ref cores(process_crew.cores);
  int known = cores.load(std::memory_order_relaxed);
  if (threads <= known || (known > 0 && calls++ % calls_between_countings != 0)) return;
  const int found = std::min(available_cores(), most_workers);
  while (known < found && !cores.compare_exchange_weak(known, found)) {
  }
}

}  // namespace

PoolCaller::PoolCaller(int threads) : has_entered_(threads > 1 && !is_caller) {
  if (!has_entered_) return;
  look_for_cores(threads);
  is_caller = true;
  plait_enter_(&process_crew);
}

PoolCaller::~PoolCaller() {
  if (!has_entered_) return;
  plait_leave_(&process_crew);
  is_caller = false;
}

void parallel_for(std::int64_t tasks, int threads, TaskFunction run, void* context,
                  Direction direction) {
  const PoolCaller caller(tasks > 1 ? threads : 1);
  plait_launch_(&process_crew, threads, tasks, direction == Direction::forwards ? 1 : -1, run,
                context);
}

}  // namespace plait::runtime
