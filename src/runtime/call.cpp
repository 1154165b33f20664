#include "runtime/call.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

#include "base/memory.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

std::int32_t run_tasks(Kernel kernel, const std::int64_t* arguments, std::int64_t tasks,
                       int threads) {
  if (tasks == 1) return kernel(arguments, 0, 0);
  std::atomic<std::int32_t> lowest = 0;
  parallel_for(tasks, threads, [kernel, arguments, &lowest](std::int64_t task, int worker) {
    const std::int32_t status = kernel(arguments, task, worker);
    if (status == 0) return;
    std::int32_t seen = 0;
    while ((seen == 0 || status < seen) && !lowest.compare_exchange_weak(seen, status)) {
    }
  });
  return lowest;
}

/// The services of one call, and what they gather for its result.
class CallServices : public Services {
 public:
  CallServices(const CallOptions& options, std::vector<MemoryBlock>& blocks)
      : Services{launch_service, allocate_service}, options_(options), blocks_(blocks) {
    result_.outputs.resize(options.output_count);
    if (options.time_launches) start_ = Clock::now();
  }

  CallResult finish(std::int32_t status) {
    result_.status = status;
    return std::move(result_);
  }

 private:
  static std::int32_t launch_service(Services* self, Kernel kernel, const std::int64_t* arguments,
                                     std::int64_t tasks, std::int32_t site) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    if (!call.options_.time_launches) {
      return run_tasks(kernel, arguments, tasks, call.options_.threads);
    }
    const Clock::time_point start = Clock::now();
    const std::int32_t status = run_tasks(kernel, arguments, tasks, call.options_.threads);
    call.result_.launches.push_back(
        {site, seconds(start - call.start_), seconds(Clock::now() - start)});
    return status;
  }

  static void* allocate_service(Services* self, std::int64_t bytes, std::int32_t output) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    if (bytes < 0) return nullptr;
    try {
      return output < 0 ? call.allocate_temporary(bytes) : call.allocate_output(bytes, output);
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  /// A program allocates in the same order on each call, so the k-th temporary takes the k-th
  /// block.
  void* allocate_temporary(std::size_t bytes) {
    if (blocks_used_ == blocks_.size()) blocks_.emplace_back();
    MemoryBlock& block = blocks_[blocks_used_++];
    if (!block.memory || block.bytes < bytes) {
      block = {};  // Freed first, so that the two are never held at once.
      block = {allocate_bytes(bytes), bytes};
    }
    result_.workspace_bytes += static_cast<std::int64_t>(bytes);
    return block.memory.get();
  }

  void* allocate_output(std::size_t bytes, std::size_t output) {
    std::shared_ptr<void>& memory = result_.outputs.at(output);
    if (memory) replaced_outputs_.push_back(memory);
    memory = allocate_bytes(bytes);
    return memory.get();
  }

  CallOptions options_;
  std::vector<MemoryBlock>& blocks_;
  std::size_t blocks_used_ = 0;
  /// An output that is allocated again may still be read until the call ends.
  std::vector<std::shared_ptr<void>> replaced_outputs_;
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

  CallServices services(options, workspace);
  const std::int32_t status = entry_(buffers, integers, &services);

  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspace));
  return services.finish(status);
}

}  // namespace plait::runtime
