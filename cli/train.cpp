#include <fmt/format.h>
#include <plait/error.hpp>
#include <plait/npy.hpp>
#include <plait/ranks.hpp>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "commands.hpp"
#include "inputs.hpp"
#include "progress_bar.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

/// The signal that has asked the run to stop, or 0. Any of the pool's threads may receive it.
std::atomic<int> stop_signal = 0;

void stop_between_steps_on_interrupt() {
  for (const int interrupt : {SIGINT, SIGTERM}) {
    std::signal(interrupt, [](int received) { stop_signal = received; });
  }
}

[[noreturn]] void fail_to_write(const fs::path& path, int error) {
  throw Error(fmt::format("{}: cannot write the file: {}", path.string(), std::strerror(error)));
}

/// Finds out now what would otherwise lose the whole run.
void require_writable(const fs::path& path) {
  std::error_code absent;
  const fs::file_status status = fs::status(path, absent);
  if (fs::is_directory(status)) fail_to_write(path, EISDIR);
  const fs::path needed = fs::is_other(status) ? path : path.parent_path() / ".";
  if (::access(needed.c_str(), W_OK) != 0) fail_to_write(path, errno);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code unresolved;
  return !a.empty() && !b.empty() && !fs::is_other(a, unresolved) &&
         fs::weakly_canonical(fs::absolute(a), unresolved) ==
             fs::weakly_canonical(fs::absolute(b), unresolved);
}

/// Only a model may replace a model, and a checkpoint a checkpoint.
void check_paths(const TrainArguments& arguments) {
  if (arguments.model.extension() == ".plait" && arguments.output.extension() == ".onnx") {
    throw Error(fmt::format("{}: a .plait model cannot be written as ONNX; name a .plait file",
                            arguments.output.string()));
  }
  const std::vector<std::pair<std::string_view, fs::path>> files = {
      {"model", arguments.model},
      {"data", arguments.data},
      {"checkpoint", arguments.options.resume},
      {"model", arguments.output},
      {"checkpoint", arguments.checkpoint},
      {"log", arguments.log}};
  for (const auto& [kind, path] : files) {
    for (const auto& [other_kind, other] : files) {
      if (kind == other_kind || !is_same_file(path, other)) continue;
      throw Error(
          fmt::format("{} cannot be both the {} and the {}", path.string(), kind, other_kind));
    }
  }
  for (const fs::path& path : {arguments.output, arguments.checkpoint, arguments.log}) {
    if (!path.empty()) require_writable(path);
  }
}

NamedArrays load_data(const TrainArguments& arguments, const Model& model) {
  std::vector<Port> ports = model.inputs();
  if (arguments.options.loss == TrainOptions::Loss::mse && !model.outputs().empty()) {
    ports.push_back({.name = arguments.options.label, .dtype = model.outputs().front().dtype});
  }
  return converted_for(load_npz(arguments.data), ports);
}

void print_weights(const std::vector<TrainedWeight>& weights) {
  std::size_t width = 0;
  std::int64_t parameters = 0;
  for (const TrainedWeight& weight : weights) {
    width = std::max(width, weight.name.size());
    parameters += Array::view(weight.dtype, weight.shape, nullptr).size();
  }
  print_out("Training {} weight{}, {} parameters:\n", weights.size(),
            weights.size() == 1 ? "" : "s", with_separators(parameters));
  for (const auto& [name, dtype, shape, uses] : weights) {
    const std::string times = uses == 2 ? "twice" : fmt::format("{} times", uses);
    print_out("  {:{}}  {}{}\n", printable(name), width,
              type_text(Array::view(dtype, shape, nullptr)),
              uses > 1 ? fmt::format("  (shared: used {})", times) : "");
  }
  std::fflush(stdout);
}

std::int64_t last_step(const TrainArguments& arguments, const Trainer& trainer) {
  const std::int64_t last =
      arguments.steps ? *arguments.steps : arguments.epochs * trainer.steps_per_epoch();
  if (last < trainer.steps_done()) {
    throw Error(fmt::format(
        "the checkpoint is at step {}, beyond this run's {}: --steps and --epochs count from the "
        "start of training",
        trainer.steps_done(), last));
  }
  return last;
}

/// The loss; absent if a signal has come, before the step or while it waited for other ranks.
std::optional<double> try_step(Trainer& trainer) {
  const auto is_interrupted = [] { return stop_signal != 0; };
  try {
    return is_interrupted() ? std::nullopt : std::optional(trainer.step(is_interrupted));
  } catch (const Stopped&) {
    return std::nullopt;
  }
}

void run_steps(Trainer& trainer, std::int64_t last, const TrainArguments& arguments) {
  std::ofstream log;
  if (!arguments.log.empty()) {
    log.open(arguments.log, trainer.steps_done() > 0 ? std::ios::app : std::ios::trunc);
    if (!log) fail_to_write(arguments.log, errno);
  }
  ProgressBar bar(last);
  auto saved = std::chrono::steady_clock::now();
  while (trainer.steps_done() < last) {
    const auto start = std::chrono::steady_clock::now();
    const std::optional<double> loss = try_step(trainer);
    if (!loss) return;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const std::int64_t step = trainer.steps_done();
    bar.record(step, *loss, time.count());
    if (log.is_open()) {
      log << fmt::format("{{\"step\": {}, \"loss\": {}, \"ms\": {:.3f}}}\n", step, *loss,
                         1e3 * time.count());
      if (!log.flush()) fail_to_write(arguments.log, errno);
    }
    const bool is_due = arguments.checkpoint_every ? step % *arguments.checkpoint_every == 0
                                                   : start - saved >= std::chrono::minutes(1);
    if (!is_due || arguments.checkpoint.empty() || step == last) continue;
    trainer.save_checkpoint(arguments.checkpoint);
    saved = std::chrono::steady_clock::now();
  }
}

}  // namespace

int train_command(const TrainArguments& arguments, const CompileOptions& options) {
  stop_between_steps_on_interrupt();
  const bool is_first_rank = ranks::own() == 0;
  if (is_first_rank) check_paths(arguments);
  TrainOptions train_options = arguments.options;
  train_options.compile = options;
  train_options.data_parallel = true;
  const Model model = load(arguments.model);
  Trainer trainer(model, load_data(arguments, model), train_options);
  const std::int64_t last = last_step(arguments, trainer);
  if (!is_first_rank) {
    while (trainer.steps_done() < last) {
      if (try_step(trainer)) continue;
      // Once a rank has gone, mpirun kills the rest, and rank 0 is still writing its checkpoint.
      std::this_thread::sleep_for(std::chrono::seconds(10));
      return stop_signal;
    }
    return 0;
  }
  print_weights(trainer.weights());
  run_steps(trainer, last, arguments);

  if (trainer.steps_done() < last) {
    const std::string checkpoint = arguments.checkpoint.empty()
                                       ? arguments.output.string() + ".checkpoint"
                                       : arguments.checkpoint.string();
    trainer.save_checkpoint(checkpoint);
    print_message(fmt::format("interrupted after step {}; to go on, add --resume {}",
                              trainer.steps_done(), checkpoint));
    return stop_signal;
  }
  if (!arguments.checkpoint.empty()) trainer.save_checkpoint(arguments.checkpoint);
  trainer.save_model(arguments.output);
  return 0;
}

}  // namespace plait::cli
