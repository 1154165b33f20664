#pragma once

#include <plait/executable.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/inputs.hpp"

namespace plait::cli {

/// All the launches of one kernel in a call.
struct KernelTotal {
  std::string name;
  std::string result;
  std::int64_t launches = 0;
  std::int64_t operations = 0;
  double seconds = 0;
};

/// What `plait bench` measured.
struct BenchReport {
  Dims dims;
  double load_seconds = 0;
  double compile_seconds = 0;
  bool is_from_cache = false;
  /// The seconds that each call took, in ascending order. Never empty.
  std::vector<double> latencies;
  /// Absent if the count depends on the data.
  std::optional<std::int64_t> operations;
  std::int64_t workspace_bytes = 0;
  std::int64_t peak_resident_bytes = 0;
  /// The slow paths that compiling took.
  std::vector<std::string> remarks;
  /// In order of first launch. Absent unless a profile was asked for.
  std::optional<std::vector<KernelTotal>> kernels;
};

void print_as_text(const BenchReport& report);
void print_as_json(const BenchReport& report);

/// Writes a call's launches in Chrome's trace format. The file appears whole or not at all.
void save_trace(const std::filesystem::path& path, const Profile& profile);

}  // namespace plait::cli
