#include "bench/report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <plait/error.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>

#include "platform/paths.hpp"
#include "platform/process.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

struct Percentile {
  const char* name;
  double fraction;
};

constexpr auto percentiles = std::to_array<Percentile>(
    {{"min", 0.0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1.0}});

/// In seconds, by nearest rank.
double latency(const BenchReport& report, double fraction) {
  const double rank = std::ceil(fraction * static_cast<double>(report.latencies.size()));
  return report.latencies[static_cast<std::size_t>(std::max(rank, 1.0)) - 1];
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double gflops(std::int64_t operations, double seconds) {
  return ratio(static_cast<double>(operations), seconds) / 1e9;
}

double mebibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double total_seconds(const std::vector<KernelTotal>& kernels) {
  double total = 0;
  for (const KernelTotal& kernel : kernels) total += kernel.seconds;
  return total;
}

void print_kernel_table(const std::vector<KernelTotal>& kernels) {
  const double total = total_seconds(kernels);
  std::size_t width = std::string_view("result").size();
  for (const KernelTotal& kernel : kernels) width = std::max(width, kernel.result.size());

  print_out("\n{:>9} {:>6} {:>8} {:>8}  {:<{}}  kernel\n", "ms", "share", "GFLOP/s", "launches",
            "result", width);
  for (const KernelTotal& kernel : kernels) {
    print_out("{:9.4f} {:5.1f}% {:8.1f} {:8}  {:<{}}  {}\n", kernel.seconds * 1e3,
              100 * ratio(kernel.seconds, total), gflops(kernel.operations, kernel.seconds),
              kernel.launches, kernel.result, width, printable(kernel.name));
  }
  print_out("{:9.4f} in {} kernels\n", total * 1e3, kernels.size());
}

Json kernels_as_json(const std::vector<KernelTotal>& kernels) {
  const double total = total_seconds(kernels);
  Json rows = Json::array();
  for (const KernelTotal& kernel : kernels) {
    rows.push_back({{"name", kernel.name},
                    {"result", kernel.result},
                    {"launches", kernel.launches},
                    {"ms", kernel.seconds * 1e3},
                    {"share", ratio(kernel.seconds, total)},
                    {"gflops", gflops(kernel.operations, kernel.seconds)}});
  }
  return rows;
}

/// Names come from the model's file, and need not be valid UTF-8.
std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void write_whole(const fs::path& path, const std::string& text) {
  // A device, a pipe or a symbolic link must not be replaced.
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  const bool direct = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path written =
      direct ? path.string() : fmt::format("{}.{}", path.string(), platform::process_id());

  std::ofstream file(written);
  file << text;
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (!error && !direct) fs::rename(written, path, error);
  if (!error) return;
  if (!direct) platform::remove_file(written);
  throw Error(fmt::format("{}: cannot write the file: {}", path.string(), error.message()));
}

}  // namespace

void print_as_text(const BenchReport& report) {
  for (const auto& [name, size] : report.dims)
    print_out("dim      {} = {}\n", printable(name), size);
  print_out("load     {:.1f} ms\n", report.load_seconds * 1e3);
  print_out("compile  {:.1f} ms{}\n", report.compile_seconds * 1e3,
            report.is_from_cache ? ", from the cache" : "");
  print_out("latency  ");
  for (const auto& [name, fraction] : percentiles) {
    print_out("{} {:.4g} ms, ", name, latency(report, fraction) * 1e3);
  }
  print_out("over {} calls\n", report.latencies.size());
  if (report.operations) {
    print_out("speed    {:.1f} GFLOP/s, for {} operations\n",
              gflops(*report.operations, latency(report, 0.5)),
              with_separators(*report.operations));
  }
  print_out("memory   {:.1f} MiB of workspace, {:.1f} MiB resident at the peak\n",
            mebibytes(report.workspace_bytes), mebibytes(report.peak_resident_bytes));
  if (const std::size_t count = report.remarks.size(); count > 0) {
    print_out(
        "remark   {}{}\n", printable(report.remarks.front()),
        count > 1 ? fmt::format(" (`plait show --stage remarks` has {} more)", count - 1) : "");
  }
  if (report.kernels) print_kernel_table(*report.kernels);
}

void print_as_json(const BenchReport& report) {
  Json json = {{"dims", report.dims},
               {"load_ms", report.load_seconds * 1e3},
               {"compile_ms", report.compile_seconds * 1e3},
               {"from_cache", report.is_from_cache},
               {"calls", report.latencies.size()},
               {"latency_ms", Json::object()},
               {"operations", nullptr},
               {"gflops", nullptr},
               {"workspace_bytes", report.workspace_bytes},
               {"peak_resident_bytes", report.peak_resident_bytes},
               {"remarks", report.remarks}};
  for (const auto& [name, fraction] : percentiles) {
    json["latency_ms"][name] = latency(report, fraction) * 1e3;
  }
  if (report.operations) {
    json["operations"] = *report.operations;
    json["gflops"] = gflops(*report.operations, latency(report, 0.5));
  }
  if (report.kernels) json["kernels"] = kernels_as_json(*report.kernels);
  print_out("{}", to_text(json));
}

void save_trace(const fs::path& path, const Profile& profile) {
  Json events = Json::array();
  for (const KernelTime& kernel : profile.kernels) {
    const Json details = {{"result", kernel.result},
                          {"operations", kernel.operations},
                          {"tasks", kernel.tasks},
                          {"gflops", gflops(kernel.operations, kernel.duration)}};
    // Phase X is an event with a duration. Times are in microseconds.
    events.push_back({{"name", kernel.name},
                      {"ph", "X"},
                      {"ts", kernel.start * 1e6},
                      {"dur", kernel.duration * 1e6},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", details}});
  }
  write_whole(path, to_text({{"traceEvents", events}}));
}

}  // namespace plait::cli
