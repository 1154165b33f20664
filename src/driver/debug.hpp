#pragma once

#include <plait/executable.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace plait::driver {

/// What `PLAIT_DEBUG` prints to standard error, from level 1 up. Each level includes those below.
enum class Debug : std::uint8_t { timings = 1, graph, loops, assembly };

bool is_debugging(Debug level);
void print_debug(const std::string& text);

/// Prints what `make_text` gives, if the level is on.
void debug(Debug level, const auto& make_text) {
  if (is_debugging(level)) print_debug(make_text());
}

/// Prints the time since the last lap, at level `timings`.
class Stopwatch {
 public:
  void lap(std::string_view name);

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A line for each kernel.
std::string to_string(const Profile& profile);

}  // namespace plait::driver
