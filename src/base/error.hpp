#pragma once

#include <fmt/format.h>
#include <plait/error.hpp>

namespace plait {

/// Throws an `Error` with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace plait
