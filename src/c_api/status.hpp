#pragma once

// How an exception becomes a status and a message.

#include <fmt/format.h>
#include <plait/c_api.h>
#include <plait/error.hpp>

namespace plait::c_api {

/// An argument that is wrong whatever the model is.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InvalidArgument(fmt::format(message, std::forward<Args>(args)...));
}

/// Keeps the message of the exception that is being handled, and gives its status.
plait_status report_exception() noexcept;

/// The body of each C function runs in this.
plait_status guarded(const auto& body) noexcept {
  try {
    body();
    return PLAIT_OK;
  } catch (...) {
    return report_exception();
  }
}

}  // namespace plait::c_api
