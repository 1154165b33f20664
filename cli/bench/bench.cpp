#include <plait/plait.hpp>

#include <algorithm>
#include <chrono>
#include <tuple>

#include "bench/inputs.hpp"
#include "bench/report.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "platform/process.hpp"

namespace plait::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// How long to repeat a call: for `seconds`, but within these counts.
struct Budget {
  double seconds;
  std::size_t fewest_calls;
  std::size_t most_calls;
};

// Longer runs give steadier figures; these keep the command to a few seconds on most models.
constexpr Budget warm_up = {.seconds = 0.2, .fewest_calls = 1, .most_calls = 100};
constexpr Budget measurement = {.seconds = 2.0, .fewest_calls = 5, .most_calls = 10'000};
constexpr Budget profiling = {.seconds = 1.0, .fewest_calls = 5, .most_calls = 51};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The seconds that each call took.
template <class Call>
std::vector<double> repeat(const Budget& budget, Call call) {
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < budget.fewest_calls ||
         (times.size() < budget.most_calls && seconds_since(start) < budget.seconds)) {
    const Clock::time_point before = Clock::now();
    call();
    times.push_back(seconds_since(before));
  }
  return times;
}

/// The first call's launches, each with its median duration. They are laid end to end with the
/// median gaps between them, so that one disturbed call shows nowhere.
Profile median_profile(const Executable& model, const std::vector<Array>& inputs) {
  std::vector<Profile> calls;
  repeat(profiling, [&] { calls.push_back(model.profile(inputs)); });
  Profile typical = calls.front();
  std::erase_if(calls,
                [&](const Profile& call) { return call.kernels.size() != typical.kernels.size(); });
  const auto median = [&](auto measure) {
    std::vector<double> values;
    values.reserve(calls.size());
    for (const Profile& call : calls) values.push_back(measure(call.kernels));
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  const auto end_before = [](const std::vector<KernelTime>& kernels, std::size_t i) {
    return i == 0 ? 0 : kernels[i - 1].start + kernels[i - 1].duration;
  };

  for (std::size_t i = 0; i < typical.kernels.size(); ++i) {
    const double gap = median([&](const auto& all) { return all[i].start - end_before(all, i); });
    typical.kernels[i].start = end_before(typical.kernels, i) + std::max(gap, 0.0);
    typical.kernels[i].duration = median([&](const auto& all) { return all[i].duration; });
  }
  return typical;
}

std::vector<KernelTotal> total_by_kernel(const Profile& profile) {
  std::vector<KernelTotal> totals;
  std::map<std::pair<std::string, std::string>, std::size_t> rows;
  for (const KernelTime& launch : profile.kernels) {
    const auto [row, is_new] = rows.try_emplace({launch.name, launch.result}, totals.size());
    if (is_new) totals.push_back({.name = launch.name, .result = launch.result});
    KernelTotal& total = totals[row->second];
    total.launches += 1;
    total.operations += launch.operations;
    total.seconds += launch.duration;
  }
  return totals;
}

}  // namespace

void bench_command(const BenchArguments& arguments, const CompileOptions& options) {
  BenchReport report;
  const Clock::time_point before_load = Clock::now();
  Model model = load(arguments.model);
  report.load_seconds = seconds_since(before_load);
  check_outputs(files_of(model, arguments.model), {{"profile", arguments.trace}});
  report.dims = complete_dims(model.inputs(), arguments.dims);
  report.operations = model.operation_count(report.dims).size;

  const Clock::time_point before_compile = Clock::now();
  const Executable executable = compile(std::move(model), options);
  report.compile_seconds = seconds_since(before_compile);
  report.is_from_cache = executable.is_from_cache();

  const std::vector<Array> inputs = make_inputs(executable, report.dims);
  const auto call = [&] { std::ignore = executable.run(inputs); };
  repeat(warm_up, call);
  report.latencies = repeat(measurement, call);
  std::ranges::sort(report.latencies);
  report.peak_resident_bytes = platform::peak_resident_bytes();
  if (options.device != Device::reference) {
    report.workspace_bytes = executable.profile(inputs).workspace_bytes;
    // To have kept the model would have kept its weights in memory twice.
    report.remarks = remarks(load(arguments.model), options);
  }

  if (!arguments.trace.empty()) {
    const Profile profile = median_profile(executable, inputs);
    save_trace(arguments.trace, profile);
    report.kernels = total_by_kernel(profile);
  }
  if (arguments.json) {
    print_as_json(report);
  } else {
    print_as_text(report);
  }
}

}  // namespace plait::cli
