// The services gather commands, and submit them only when the host must know a result. So a back
// end sees all the work of a straight run at once, and may replay it if it has seen the same
// before.

#include "runtime/gpu_call.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "base/float_mode.hpp"
#include "runtime/call_services.hpp"
#include "runtime/gpu_journal.hpp"

namespace plait::runtime {
namespace {

/// A long loop waits for the GPU after this many, which bounds its memory and lets it be stopped.
constexpr std::size_t most_waiting_commands = 1024;

}  // namespace

class GpuCaller::Work : public CallServices {
 public:
  Work(const GpuCaller& caller, const CallOptions& options)
      : CallServices({nullptr, native_service, allocate_service, reserve_service, poll_service,
                      enqueue_service, copy_service, fetch_service},
                     options),
        caller_(caller),
        gpu_(caller.gpu_) {
    journal = journal_service;
  }

  /// A kernel's failure came before any that the host has found since.
  CallResult finish(std::int32_t status) {
    if (result_.error) commands_.clear();
    const std::int32_t earlier = catch_up();
    result_.status = earlier != 0 ? earlier : status;
    for (const Slot& slot : slots_) result_.workspace_bytes += static_cast<std::int64_t>(slot.used);
    return std::move(result_);
  }

 private:
  struct Slot {
    std::shared_ptr<GpuMemory> memory;
    std::size_t used = 0;
  };

  static Work& of(Services* self) { return static_cast<Work&>(*self); }

  static std::int32_t enqueue_service(Services* self, std::int32_t routine,
                                      const std::int64_t* arguments, std::int64_t groups,
                                      std::int32_t site) noexcept {
    if (groups <= 0) return 0;
    Work& call = of(self);
    const GpuKernel& kernel = call.caller_.kernels_[routine];
    const std::int32_t status = call.timed(site, groups, [&] {
      return call.add({routine, groups, {arguments, arguments + kernel.buffers + kernel.integers}});
    });
    if (status != 0 || !call.unfilled_) return status;
    return call.attempt([&] {
      const GpuJournal& filled = call.waiting_journals_.emplace_back(*call.unfilled_);
      call.unfilled_.reset();
      call.commands_.push_back(
          {.words = {filled.status(), call.caller_.status_->address(), sizeof(FailureReport)}});
    });
  }

  static void* journal_service(Services* self, void* table, std::int64_t runs,
                               std::int64_t run_bytes) noexcept {
    Work& call = of(self);
    const JournalLayout layout = {runs, run_bytes};
    return call.or_null(runs, [&] {
      call.count(layout.bytes());
      const GpuJournal& made =
          call.unfilled_.emplace(call.gpu_, std::bit_cast<GpuAddress>(table), layout);
      return std::bit_cast<void*>(made.address());
    });
  }

  static std::int32_t copy_service(Services* self, std::int64_t to, std::int64_t from,
                                   std::int64_t bytes) noexcept {
    return bytes <= 0 ? 0 : of(self).add({.words = {to, from, bytes}});
  }

  static std::int32_t fetch_service(Services* self, void* to, std::int64_t from,
                                    std::int64_t bytes) noexcept {
    Work& call = of(self);
    if (const std::int32_t status = call.catch_up()) return status;
    return call.attempt([&] { call.gpu_.read(to, from, bytes); });
  }

  static std::int32_t native_service(Services* self, std::int32_t function,
                                     const std::int64_t* arguments, std::int32_t site) noexcept {
    Work& call = of(self);
    if (const std::int32_t status = call.catch_up()) return status;
    return call.timed(site, 1, [&] {
      return call.attempt([&] { call.options_.call_native(function, arguments); });
    });
  }

  static void* allocate_service(Services* self, std::int64_t bytes, std::int32_t output) noexcept {
    Work& call = of(self);
    return call.or_null(bytes, [&] {
      if (void* argument = offered_memory(call.options_.memory, output, bytes)) return argument;
      if (given_room(call.options_.memory, output, bytes) == nullptr) call.count(bytes);
      const std::shared_ptr<GpuMemory> memory = call.gpu_.allocate(bytes);
      call.result_.outputs.at(output) = memory;
      return std::bit_cast<void*>(memory->address());
    });
  }

  static void* reserve_service(Services* self, std::int64_t bytes, std::int64_t slot,
                               std::int64_t kept) noexcept {
    Work& call = of(self);
    return call.or_null(bytes,
                        [&] { return std::bit_cast<void*>(call.reserve(bytes, slot, kept)); });
  }

  GpuAddress reserve(std::size_t bytes, std::size_t number, std::int64_t kept) {
    if (number >= slots_.size()) slots_.resize(number + 1);
    Slot& slot = slots_[number];
    if (bytes > slot.used) count(bytes - slot.used);
    if (!slot.memory || slot.memory->capacity() < bytes) {
      // A slot that grows within a call is a loop's, and is likely to grow again.
      std::size_t wished = slot.used + slot.used / 2;
      if (const auto limit = gpu_.target().largest_allocation) {
        wished = std::min<std::size_t>(wished, *limit);
      }
      std::shared_ptr<GpuMemory> old =
          std::exchange(slot.memory, gpu_.allocate(std::max(bytes, wished)));
      if (kept > 0) commands_.push_back({.words = {slot.memory->address(), old->address(), kept}});
      outgrown_.push_back(std::move(old));
    }
    slot.used = std::max(slot.used, bytes);
    return slot.memory->address();
  }

  void count(std::size_t bytes) {
    taken_ += bytes;
    require_within_limit(options_.memory, taken_);
  }

  std::int32_t add(GpuCommand command) {
    if (const std::int32_t status = poll_service(this)) return status;
    if (command.kernel != GpuCommand::copy) command.words.push_back(caller_.status_->address());
    commands_.push_back(std::move(command));
    return options_.time_launches || commands_.size() >= most_waiting_commands ? catch_up() : 0;
  }

  /// Waits for all commands so far, and gives their status.
  std::int32_t catch_up() {
    FailureReport failure;
    const std::int32_t outcome = attempt([&] {
      if (commands_.empty()) return;
      caller_.module_->submit(std::exchange(commands_, {}));
      outgrown_.clear();
      for (const GpuJournal& submitted : std::exchange(waiting_journals_, {})) {
        result_.undo_log.add([submitted] { submitted.restore(); });
      }
      if (!caller_.can_fail_) return gpu_.finish();
      gpu_.read(&failure, caller_.status_->address(), sizeof(failure));
      if (failure.status == 0) return;
      result_.failure = failure;
      const FailureReport none;
      gpu_.write(caller_.status_->address(), &none, sizeof(none));
    });
    return outcome != 0 ? outcome : failure.status;
  }

  const GpuCaller& caller_;
  Gpu& gpu_;
  GpuCommands commands_;
  std::vector<Slot> slots_;
  /// What `commands_` may still use.
  std::vector<std::shared_ptr<GpuMemory>> outgrown_;
  /// The journal that the next kernel fills, and those whose kernels are among `commands_`.
  std::optional<GpuJournal> unfilled_;
  std::vector<GpuJournal> waiting_journals_;
  /// What counts against the limit.
  std::size_t taken_ = 0;
};

GpuCaller::GpuCaller(Entry entry, Gpu& gpu, const GpuCode& code, bool tf32)
    : entry_(entry),
      gpu_(gpu),
      kernels_(code.kernels),
      can_fail_(code.can_fail),
      module_(gpu.load(code, tf32)),
      status_(gpu.copy_of(Array::from<std::int64_t>({0, 0}, {2}))) {}

GpuCaller::~GpuCaller() { gpu_.retire(std::move(module_)); }

CallResult GpuCaller::call(void* const* buffers, const std::int64_t* integers,
                           const CallOptions& options) const {
  const DefaultFloatMode mode;
  require_no_fork_since_start(gpu_.target().device);
  CallResult result = [&] {
    const auto lock = gpu_.lock();
    gpu_.count_call();
    Work work(*this, options);
    return work.finish(call_compiled(entry_, buffers, integers, &work));
  }();
  gpu_.tidy_up();
  return result;
}

}  // namespace plait::runtime
