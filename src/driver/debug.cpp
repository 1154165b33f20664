#include "driver/debug.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace plait::driver {

bool is_debugging(Debug level) {
  static const long chosen = [] {
    const char* text = std::getenv("PLAIT_DEBUG");
    return text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  }();
  return chosen >= static_cast<long>(level);
}

void print_debug(const std::string& text) { std::fputs(text.c_str(), stderr); }

void Stopwatch::lap(std::string_view name) {
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start_;
  debug(Debug::timings,
        [&] { return fmt::format("plait: {:10.3f} ms  {}\n", time.count(), name); });
  start_ = std::chrono::steady_clock::now();
}

std::string to_string(const Profile& profile) {
  std::string text;
  for (const KernelTime& kernel : profile.kernels) {
    text += fmt::format("plait: {:10.3f} ms {:7.1f} GFLOP/s  {:<26} {}\n", kernel.duration * 1e3,
                        static_cast<double>(kernel.operations) / kernel.duration * 1e-9,
                        kernel.result, kernel.name);
  }
  if (profile.workspace_bytes > 0) {
    text += fmt::format("plait: workspace: {} bytes\n", profile.workspace_bytes);
  }
  return text;
}

}  // namespace plait::driver
