#include "runtime/call.hpp"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <chrono>
#include <cstring>
#include <exception>
#include <utility>

#include "base/memory.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

std::int32_t run_tasks(Kernel kernel, const std::int64_t* arguments, std::int64_t tasks,
                       int threads, Direction direction) {
  if (tasks == 1) return kernel(arguments, 0, 0);
  std::atomic<std::int32_t> lowest = 0;
  const auto run = [kernel, arguments, &lowest](std::int64_t task, int worker) {
    const std::int32_t status = kernel(arguments, task, worker);
    if (status == 0) return;
    std::int32_t seen = 0;
    while ((seen == 0 || status < seen) && !lowest.compare_exchange_weak(seen, status)) {
    }
  };
  parallel_for(tasks, threads, run, direction);
  return lowest;
}

/// The services of one call, and what they gather for its result.
class CallServices : public Services {
 public:
  CallServices(const CallOptions& options, std::vector<MemoryBlock>& slots, SpareResults& spares)
      : Services{launch_service, native_service, allocate_service, reserve_service},
        options_(options),
        slots_(slots),
        spares_(spares) {
    result_.outputs.resize(options.output_count);
    if (options.time_launches) start_ = Clock::now();
  }

  CallResult finish(std::int32_t status) {
    result_.status = status;
    for (MemoryBlock& block : slots_) {
      result_.workspace_bytes += static_cast<std::int64_t>(std::exchange(block.used, 0));
    }
    return std::move(result_);
  }

 private:
  static std::int32_t launch_service(Services* self, Kernel kernel, const std::int64_t* arguments,
                                     std::int64_t tasks, std::int32_t site) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    const std::int32_t status = call.timed(site, [&] {
      return run_tasks(kernel, arguments, tasks, call.options_.threads, call.direction_at(site));
    });
    if (call.options_.after_launch) call.options_.after_launch();
    return status;
  }

  static std::int32_t native_service(Services* self, std::int32_t function,
                                     const std::int64_t* arguments, std::int32_t site) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    return call.timed(site, [&] { return call.options_.call_native(function, arguments); });
  }

  static void* allocate_service(Services* self, std::int64_t bytes, std::int32_t output) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    return or_null(bytes, [&] {
      return (call.result_.outputs.at(output) = call.spares_.allocate(output, bytes)).get();
    });
  }

  static void* reserve_service(Services* self, std::int64_t bytes, std::int64_t slot,
                               std::int64_t kept) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    return or_null(bytes, [&] { return call.reserve_slot(bytes, slot, kept); });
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

  static void* or_null(std::int64_t bytes, const auto& take_memory) {
    try {
      return bytes < 0 ? nullptr : take_memory();
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  std::int32_t timed(std::int32_t site, const auto& run) {
    if (!options_.time_launches) return run();
    const Clock::time_point start = Clock::now();
    const std::int32_t status = run();
    result_.launches.push_back({site, seconds(start - start_), seconds(Clock::now() - start)});
    return status;
  }

  void* reserve_slot(std::size_t bytes, std::size_t slot, std::size_t kept) {
    if (slot >= slots_.size()) slots_.resize(slot + 1);
    MemoryBlock& block = slots_[slot];
    if (!block.memory || block.bytes < bytes) {
      // A slot that grows within a call is a loop's, and is likely to grow again.
      const std::size_t capacity = std::max(bytes, block.used + block.used / 2);
      if (kept == 0) block.memory = nullptr;  // So that the old and the new are never both held.
      std::shared_ptr<void> memory = allocate_bytes(capacity);
      if (kept > 0) std::memcpy(memory.get(), block.memory.get(), kept);
      block.memory = std::move(memory);
      block.bytes = capacity;
    }
    block.used = std::max(block.used, bytes);
    return block.memory.get();
  }

  const CallOptions& options_;
  std::vector<MemoryBlock>& slots_;
  SpareResults& spares_;
  std::int32_t furthest_site_ = -1;
  std::bitset<64> turned_sites_;
  Clock::time_point start_;
  CallResult result_;
};

}  // namespace

Caller::Caller(Entry entry) : entry_(entry) {}

CallResult Caller::call(void* const* buffers, const std::int64_t* integers,
                        const CallOptions& options) const {
  Workspace workspace;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }

  CallServices services(options, workspace, *spare_results_);
  CallResult result = services.finish(entry_(buffers, integers, &services));

  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspace));
  return result;
}

}  // namespace plait::runtime
