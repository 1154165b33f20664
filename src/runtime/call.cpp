#include "runtime/call.hpp"

#include <atomic>
#include <bitset>
#include <utility>

#include "base/float_mode.hpp"
#include "runtime/call_services.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::runtime {
namespace {

class CpuServices : public CallServices {
 public:
  CpuServices(const CallOptions& options, Workspace& workspace, SpareResults& spares)
      : CallServices(
            {launch_service, native_service, allocate_service, reserve_service, poll_service},
            options),
        memory_(options.memory, workspace, spares) {
    journal = journal_service;
  }

  CallResult finish(std::int32_t status) {
    result_.status = status;
    result_.workspace_bytes = memory_.finish();
    return std::move(result_);
  }

 private:
  static std::int32_t launch_service(Services* self, Kernel kernel, const std::int64_t* arguments,
                                     std::int64_t tasks, std::int32_t site) noexcept {
    auto& call = static_cast<CpuServices&>(*self);
    if (call.options_.before_launch) call.options_.before_launch(site);
    const std::int32_t status = call.timed(site, tasks, [&] {
      return call.run_tasks(kernel, arguments, tasks, call.direction_at(site));
    });
    if (status != 0 || !call.unfilled_) return status;
    return call.attempt([&] { call.result_.undo_log.add(std::exchange(call.unfilled_, nullptr)); });
  }

  static std::int32_t native_service(Services* self, std::int32_t function,
                                     const std::int64_t* arguments, std::int32_t site) noexcept {
    auto& call = static_cast<CpuServices&>(*self);
    if (const std::int32_t status = poll_service(self)) return status;
    return call.timed(site, 1, [&] {
      return call.attempt([&] { call.options_.call_native(function, arguments); });
    });
  }

  static void* allocate_service(Services* self, std::int64_t bytes, std::int32_t output) noexcept {
    auto& call = static_cast<CpuServices&>(*self);
    return call.or_null(bytes, [&] {
      return (call.result_.outputs.at(output) = call.memory_.allocate(bytes, output)).get();
    });
  }

  static void* reserve_service(Services* self, std::int64_t bytes, std::int64_t slot,
                               std::int64_t kept) noexcept {
    auto& call = static_cast<CpuServices&>(*self);
    return call.or_null(bytes, [&] { return call.memory_.reserve(bytes, slot, kept); });
  }

  static void* journal_service(Services* self, void* table, std::int64_t runs,
                               std::int64_t run_bytes) noexcept {
    auto& call = static_cast<CpuServices&>(*self);
    const JournalLayout layout = {runs, run_bytes};
    return call.or_null(runs, [&] {
      const std::shared_ptr<void> memory = call.memory_.allocate_apart(layout.bytes());
      call.unfilled_ = [=] { layout.restore(table, memory.get()); };
      return memory.get();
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

  CallMemory memory_;
  /// Restores the journal that the next launch fills.
  std::function<void()> unfilled_;
  std::int32_t furthest_site_ = -1;
  std::bitset<64> turned_sites_;
};

}  // namespace

Caller::Caller(Entry entry) : entry_(entry) {}

CallResult Caller::call(void* const* buffers, const std::int64_t* integers,
                        const CallOptions& options) const {
  const DefaultFloatMode mode;
  const PoolCaller caller(options.threads);
  const bool is_own = options.memory.workspace.data() == nullptr;
  Workspace workspace = is_own ? idle_.take() : Workspace();

  CpuServices services(options, workspace, *spare_results_);
  CallResult result = services.finish(call_compiled(entry_, buffers, integers, &services));

  // A call that has failed may have grown without bound, so its memory is not kept.
  if (is_own && !result.error) idle_.put_back(std::move(workspace), result.workspace_bytes);
  return result;
}

}  // namespace plait::runtime
