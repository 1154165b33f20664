#include "runtime/call.hpp"

#include <atomic>
#include <bitset>
#include <chrono>
#include <utility>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// UBSan would look for a function's type just before its code, where there may be no memory.
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
std::int32_t call_compiled(auto function, auto... arguments) {
  return function(arguments...);
}

/// The status of a call in which a service has thrown. It is below that of any kernel.
constexpr std::int32_t thrown = -2;

/// The services of one call, and what they gather for its result.
class CallServices : public Services {
 public:
  CallServices(const CallOptions& options, Workspace& slots, SpareResults& spares)
      : Services{launch_service, native_service, allocate_service, reserve_service, poll_service},
        options_(options),
        memory_(options.memory, slots, spares),
        may_stop_(options.should_stop != nullptr && *options.should_stop) {
    result_.outputs.resize(options.output_count);
    if (options.time_launches) start_ = Clock::now();
  }

  CallResult finish(std::int32_t status) {
    result_.status = status;
    result_.workspace_bytes = memory_.finish();
    return std::move(result_);
  }

 private:
  static std::int32_t launch_service(Services* self, Kernel kernel, const std::int64_t* arguments,
                                     std::int64_t tasks, std::int32_t site) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    const std::int32_t status = call.timed(
        site, [&] { return call.run_tasks(kernel, arguments, tasks, call.direction_at(site)); });
    if (call.options_.after_launch) call.options_.after_launch();
    return status;
  }

  static std::int32_t native_service(Services* self, std::int32_t function,
                                     const std::int64_t* arguments, std::int32_t site) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    if (const std::int32_t status = poll_service(self)) return status;
    return call.timed(site, [&] {
      return call.attempt([&] { call.options_.call_native(function, arguments); });
    });
  }

  static void* allocate_service(Services* self, std::int64_t bytes, std::int32_t output) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    return call.or_null(bytes, [&] {
      return (call.result_.outputs.at(output) = call.memory_.allocate(bytes, output)).get();
    });
  }

  static void* reserve_service(Services* self, std::int64_t bytes, std::int64_t slot,
                               std::int64_t kept) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    return call.or_null(bytes, [&] { return call.memory_.reserve(bytes, slot, kept); });
  }

  static std::int32_t poll_service(Services* self) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    if (!call.may_stop_) return 0;
    return call.attempt([&] {
      if ((*call.options_.should_stop)()) throw Stopped("the call was stopped");
    });
  }

  std::int32_t run_tasks(Kernel kernel, const std::int64_t* arguments, std::int64_t tasks,
                         Direction direction) {
    const auto run_one = [&](std::int64_t task, int worker) {
      const std::int32_t stop = worker == 0 ? poll_service(this) : 0;
      return stop != 0 ? stop : call_compiled(kernel, arguments, task, worker, this);
    };
    if (tasks == 1) return run_one(0, 0);
    std::atomic<std::int32_t> lowest = 0;
    const auto run = [&](std::int64_t task, int worker) {
      if (lowest.load(std::memory_order_relaxed) == thrown) return;
      const std::int32_t status = run_one(task, worker);
      if (status == 0) return;
      std::int32_t seen = 0;
      while ((seen == 0 || status < seen) && !lowest.compare_exchange_weak(seen, status)) {
      }
    };
    parallel_for(tasks, options_.threads, run, direction);
    return lowest;
  }

  /// A launch in a loop goes to and fro, so that it starts with the weights that are still in
  /// cache.
  Direction direction_at(std::int32_t site) {
    if (site > furthest_site_) {
      furthest_site_ = site;
      return Direction::forwards;
    }
    const bool turns = turned_sites_[static_cast<std::size_t>(site) % turned_sites_.size()].flip();
    return turns ? Direction::backwards : Direction::forwards;
  }

  /// An exception cannot pass through compiled code, so it waits in the result.
  std::int32_t attempt(const auto& action) noexcept {
    try {
      action();
      return 0;
    } catch (...) {
      result_.error = std::current_exception();
      return thrown;
    }
  }

  void* or_null(std::int64_t bytes, const auto& take_memory) noexcept {
    void* memory = nullptr;
    if (bytes >= 0) attempt([&] { memory = take_memory(); });
    return memory;
  }

  std::int32_t timed(std::int32_t site, const auto& run) {
    if (!options_.time_launches) return run();
    const Clock::time_point start = Clock::now();
    const std::int32_t status = run();
    result_.launches.push_back({site, seconds(start - start_), seconds(Clock::now() - start)});
    return status;
  }

  const CallOptions& options_;
  CallMemory memory_;
  bool may_stop_;
  std::int32_t furthest_site_ = -1;
  std::bitset<64> turned_sites_;
  Clock::time_point start_;
  CallResult result_;
};

}  // namespace

Caller::Caller(Entry entry) : entry_(entry) {}

CallResult Caller::call(void* const* buffers, const std::int64_t* integers,
                        const CallOptions& options) const {
  const DefaultFloatMode mode;
  const bool is_own = options.memory.workspace.data() == nullptr;
  Workspace workspace;
  if (const std::scoped_lock lock(mutex_); is_own && !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }

  CallServices services(options, workspace, *spare_results_);
  CallResult result = services.finish(call_compiled(entry_, buffers, integers, &services));

  // A call that has failed may have grown without bound, so its memory is not kept.
  if (const std::scoped_lock lock(mutex_); is_own && !result.error)
    idle_.push_back(std::move(workspace));
  return result;
}

}  // namespace plait::runtime
