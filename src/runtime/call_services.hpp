#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "base/error.hpp"
#include "runtime/call.hpp"

namespace plait::runtime {

/// UBSan would look for a function's type just before its code, where there may be no memory.
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
std::int32_t call_compiled(auto function, auto... arguments) {
  return function(arguments...);
}

/// What the services of one call have in common, on any device.
class CallServices : public Services {
 protected:
  using Clock = std::chrono::steady_clock;

  /// The status of a call in which a service has thrown. It is below that of any kernel.
  static constexpr std::int32_t thrown = -2;

  CallServices(const Services& table, const CallOptions& options)
      : Services(table),
        options_(options),
        may_stop_(options.should_stop != nullptr && *options.should_stop) {
    report = report_service;
    result_.outputs.resize(options.output_count);
    if (options.time_launches) start_ = Clock::now();
  }

  static std::int32_t poll_service(Services* self) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    if (!call.may_stop_) return 0;
    return call.attempt([&] {
      if ((*call.options_.should_stop)()) throw Stopped("the call was stopped");
    });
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

  std::int32_t timed(std::int32_t site, std::int64_t tasks, const auto& run) {
    if (!options_.time_launches) return run();
    using Seconds = std::chrono::duration<double>;
    const Clock::time_point start = Clock::now();
    const std::int32_t status = run();
    result_.launches.push_back(
        {site, tasks, Seconds(start - start_).count(), Seconds(Clock::now() - start).count()});
    return status;
  }

  const CallOptions& options_;
  CallResult result_;

 private:
  static void report_service(Services* self, std::int32_t status, std::int64_t value) noexcept {
    auto& call = static_cast<CallServices&>(*self);
    const FailureReport made = {status, value};
    const std::scoped_lock lock(call.reporting_);
    call.result_.failure = std::min(made, call.result_.failure.value_or(made));
  }

  std::mutex reporting_;
  bool may_stop_;
  Clock::time_point start_;
};

}  // namespace plait::runtime
