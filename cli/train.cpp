#include <fmt/format.h>
#include <plait/error.hpp>
#include <plait/npy.hpp>
#include <plait/ranks.hpp>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "commands.hpp"
#include "files.hpp"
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

/// Where an interrupted run is saved.
fs::path checkpoint_path(const TrainArguments& arguments) {
  return arguments.checkpoint.empty() ? fs::path(arguments.output.string() + ".checkpoint")
                                      : arguments.checkpoint;
}

/// Finds out now what would otherwise lose a file, or the whole run.
void check_paths(const TrainArguments& arguments, const Model& model) {
  Files inputs = files_of(model, arguments.model);
  for (const fs::path& path : arguments.data) inputs.push_back({"data", path});
  for (const fs::path& path : arguments.validation) inputs.push_back({"validation data", path});
  inputs.push_back({"checkpoint", arguments.options.resume});
  check_outputs(inputs, {{"model", arguments.output},
                         {"checkpoint", arguments.checkpoint},
                         {"log", arguments.log},
                         {"adapters", arguments.adapters}});
  require_separate(inputs, {{"checkpoint", checkpoint_path(arguments)},
                            {"log", arguments.log},
                            {"adapters", arguments.adapters}});
  require_honest_name(arguments.output, {".onnx", ".pb", ".plait"});
  require_honest_name(arguments.adapters, {".safetensors"});
}

NamedArrays load_data(const TrainArguments& arguments, const Model& model) {
  std::vector<Port> ports = model.inputs();
  if (arguments.options.loss == TrainOptions::Loss::mse && !model.outputs().empty()) {
    ports.push_back({.name = arguments.options.label, .dtype = model.outputs().front().dtype});
  }
  // The other arrays are not read. Their names stay, for the message about one that is missing.
  NamedArrays unread;
  NamedArrays data = load_npz(arguments.data.front(), [&](const std::string& name) {
    const bool is_used =
        name == arguments.options.label || std::ranges::count(ports, name, &Port::name) > 0;
    if (!is_used) unread.emplace_back(name, Array());
    return is_used;
  });
  data.insert(data.end(), unread.begin(), unread.end());
  return converted_for(std::move(data), ports);
}

std::string remark_on(const TrainedWeight& weight) {
  if (!weight.tied_to.empty()) return fmt::format("  (tied to {})", printable(weight.tied_to));
  if (weight.is_statistic) return "  (a running statistic)";
  if (!weight.has_gradient) return "  (gets no gradient, so it will not change)";
  if (weight.uses < 2) return "";
  return fmt::format("  (shared: used {})",
                     weight.uses == 2 ? "twice" : fmt::format("{} times", weight.uses));
}

/// A line for each of `weights`, which ends with what `remark` gives.
template <class Weights, class Remark>
void print_list(const Weights& weights, Remark remark) {
  std::size_t width = 0;
  for (const auto& weight : weights) width = std::max(width, weight.name.size());
  for (const auto& weight : weights) {
    print_out("  {:{}}  {}{}\n", printable(weight.name), width,
              type_text(Array::view(weight.dtype, weight.shape, nullptr)), remark(weight));
  }
}

void print_weights(const Trainer& trainer) {
  std::int64_t count = 0;
  std::int64_t parameters = 0;
  for (const TrainedWeight& weight : trainer.weights()) {
    if (!weight.tied_to.empty() || weight.is_statistic) continue;
    ++count;
    parameters += Array::view(weight.dtype, weight.shape, nullptr).size();
  }
  print_out("Training {} weight{}, {} parameters:\n", count, count == 1 ? "" : "s",
            with_separators(parameters));
  print_list(trainer.weights(), remark_on);

  // Exporters store many plain numbers as scalars, which would swamp the list. One that has a
  // better reason than its rank is listed with it.
  std::vector<UntrainedWeight> listed;
  std::vector<std::string> scalars;
  for (const UntrainedWeight& constant : trainer.constants()) {
    if (constant.reason == "a scalar") {
      scalars.push_back(constant.name);
    } else {
      listed.push_back(constant);
    }
  }
  if (!listed.empty()) print_out("Left alone, unless --only names them:\n");
  print_list(listed, [](const UntrainedWeight& constant) { return "  (" + constant.reason + ")"; });
  std::fflush(stdout);
  if (scalars.empty()) return;
  print_message(fmt::format("note: these scalars are left alone, unless --only names them: {}",
                            fmt::join(scalars, ", ")));
}

/// Prints those after the first `printed`, and gives how many there are.
std::size_t print_notes(const Trainer& trainer, std::size_t printed) {
  const std::vector<std::string> notes = trainer.notes();
  for (; printed < notes.size(); ++printed) print_message("note: " + notes[printed]);
  return printed;
}

std::int64_t last_step(const Trainer& trainer) {
  const std::int64_t last = trainer.total_steps();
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
    if (stop_signal == 0) stop_signal = SIGINT;  // Another rank has had the signal.
    return std::nullopt;
  }
}

void run_steps(Trainer& trainer, std::int64_t last, const TrainArguments& arguments) {
  std::ofstream log;
  if (!arguments.log.empty()) {
    log.open(arguments.log, trainer.steps_done() > 0 ? std::ios::app : std::ios::trunc);
    if (!log) fail_to_write_file(arguments.log, errno);
  }
  std::size_t notes = print_notes(trainer, 0);
  ProgressBar bar(last);
  auto saved = std::chrono::steady_clock::now();
  while (trainer.steps_done() < last) {
    const auto start = std::chrono::steady_clock::now();
    const std::optional<double> loss = try_step(trainer);
    if (!loss) return;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const std::int64_t step = trainer.steps_done();
    notes = print_notes(trainer, notes);
    bar.record(step, *loss, time.count());
    if (log.is_open()) {
      log << fmt::format("{{\"step\": {}, \"loss\": {}, \"ms\": {:.3f}}}\n", step, *loss,
                         1e3 * time.count());
      if (!log.flush()) fail_to_write_file(arguments.log, errno);
    }
    const bool is_due = arguments.checkpoint_every ? step % *arguments.checkpoint_every == 0
                                                   : start - saved >= std::chrono::minutes(1);
    if (!is_due || arguments.checkpoint.empty() || step == last) continue;
    trainer.save_checkpoint(arguments.checkpoint);
    saved = std::chrono::steady_clock::now();
  }
}

/// A run whose model cannot be saved, as when the disk is full, leaves a checkpoint.
void save_finished_run(const Trainer& trainer, const TrainArguments& arguments) {
  const fs::path checkpoint = checkpoint_path(arguments);
  if (!arguments.checkpoint.empty()) trainer.save_checkpoint(checkpoint);
  try {
    // First, as the model may replace its own file, which a second try would need.
    if (!arguments.adapters.empty()) trainer.save_adapters(arguments.adapters);
    trainer.save_model(arguments.output);
  } catch (const Error& error) {
    print_message(error.what());
    if (arguments.checkpoint.empty()) trainer.save_checkpoint(checkpoint);
    throw Error(fmt::format("the trained model is not saved; to try again, add --resume {}",
                            checkpoint.string()));
  }
}

}  // namespace

int train_command(const TrainArguments& arguments, const CompileOptions& options) {
  stop_between_steps_on_interrupt();
  const bool is_first_rank = ranks::own() == 0;
  TrainOptions train_options = arguments.options;
  train_options.compile = options;
  train_options.data_parallel = true;
  const Model model = load(arguments.model);
  if (is_first_rank) check_paths(arguments, model);
  train_options.validation.assign(arguments.validation.begin(), arguments.validation.end());
  Trainer trainer(model, std::vector<Examples>(arguments.data.size(), load_data(arguments, model)),
                  train_options);
  const std::int64_t last = last_step(trainer);
  if (!is_first_rank) {
    while (trainer.steps_done() < last) {
      if (try_step(trainer)) continue;
      // Once a rank has gone, mpirun kills the rest, and rank 0 is still writing its checkpoint.
      std::this_thread::sleep_for(std::chrono::seconds(10));
      return stop_signal;
    }
    return 0;
  }
  print_weights(trainer);
  run_steps(trainer, last, arguments);

  if (trainer.steps_done() < last) {
    const std::string checkpoint = checkpoint_path(arguments).string();
    trainer.save_checkpoint(checkpoint);
    print_message(fmt::format("interrupted after step {}; to go on, add --resume {}",
                              trainer.steps_done(), checkpoint));
    return stop_signal;
  }
  save_finished_run(trainer, arguments);
  return 0;
}

}  // namespace plait::cli
