#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "platform/clock.hpp"

namespace nb = nanobind;

namespace plait::python {

/// Lets Python handle signals during a call, which throws if a handler does, and asks whether
/// `options`, a `RunOptions` or None, says to terminate.
class Interruptions {
 public:
  explicit Interruptions(nb::handle options) : options_(options) {}

  bool operator()() {
    if (now() < next_) return false;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    next_ = now() + interval;
    return !options_.is_none() && nb::cast<bool>(nb::bool_(options_.attr("terminate")));
  }

 private:
  /// It is read before each task, where the exact clock would take half a percent of decoding.
  static std::chrono::nanoseconds now() { return platform::coarse_time(); }

  /// Each look may wait 5 ms for the GIL.
  static constexpr std::chrono::milliseconds interval{100};

  nb::handle options_;
  std::chrono::nanoseconds next_ = now() + interval;
};

}  // namespace plait::python
