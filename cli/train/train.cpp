#include <fmt/format.h>
#include <plait/error.hpp>
#include <plait/npy.hpp>
#include <plait/ranks.hpp>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "commands.hpp"
#include "files.hpp"
#include "text.hpp"
#include "train/progress_bar.hpp"
#include "train/train_log.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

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

/// A `Trainer` takes the default name to be optional, but one that the user has typed is not.
void require_named_labels(const TrainArguments& arguments) {
  const std::string& label = arguments.options.label;
  if (label != TrainOptions().label) return;
  std::vector<std::string> names;
  load_npz(arguments.data.front(), [&](const std::string& name) {
    names.push_back(name);
    return false;
  });
  if (std::ranges::count(names, label) > 0) return;
  throw Error(fmt::format("{}: the data have no array \"{}\" for the labels; they have [{}]",
                          arguments.data.front().string(), label, fmt::join(names, ", ")));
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

/// What `action` gives; absent if it was stopped.
template <class Action>
auto unless_stopped(const Action& action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Stopped&) {
    if (stop_signal == 0) stop_signal = SIGINT;  // Another rank has had the signal.
    return std::nullopt;
  }
}

/// The loss; absent if a signal has come, before the step or while it waited for other ranks.
std::optional<double> try_step(Trainer& trainer) {
  const auto is_interrupted = [] { return stop_signal != 0; };
  if (is_interrupted()) return std::nullopt;
  return unless_stopped([&] { return trainer.step(is_interrupted); });
}

/// Absent if a signal has come, and the validation has not ended soon after it.
std::optional<Trainer::Validation> try_validation(Trainer& trainer) {
  // A resumed run does not make up for it. But mpirun kills a rank a second after the signal.
  constexpr std::chrono::milliseconds grace(300);
  std::optional<Clock::time_point> deadline;
  const auto is_late = [&] {
    if (stop_signal != 0 && !deadline) deadline = Clock::now() + grace;
    return deadline && Clock::now() > *deadline;
  };
  return unless_stopped([&] { return trainer.validate(is_late); });
}

/// Whether the steps so far end an epoch or the run.
bool is_validation_due(const Trainer& trainer, const TrainArguments& arguments) {
  const std::int64_t step = trainer.steps_done();
  return !arguments.validation.empty() &&
         (step == trainer.total_steps() || step % trainer.steps_per_epoch() == 0);
}

/// What all ranks but the first do. False if the run was interrupted.
bool follow_steps(Trainer& trainer, const TrainArguments& arguments) {
  do {
    if (trainer.steps_done() < trainer.total_steps() && !try_step(trainer)) return false;
    if (is_validation_due(trainer, arguments) && !try_validation(trainer)) return false;
  } while (trainer.steps_done() < trainer.total_steps());
  return true;
}

void run_steps(Trainer& trainer, const TrainArguments& arguments) {
  const std::int64_t last = trainer.total_steps();
  TrainLog log(arguments.log, trainer.steps_done() > 0);
  std::size_t notes = print_notes(trainer, 0);
  ProgressBar bar(last);
  auto saved = Clock::now();
  // A run that has no step to take still validates.
  do {
    const auto start = Clock::now();
    if (trainer.steps_done() < last) {
      const std::optional<double> loss = try_step(trainer);
      if (!loss) return;
      const std::chrono::duration<double> time = Clock::now() - start;
      notes = print_notes(trainer, notes);
      bar.record(trainer.steps_done(), *loss, time.count());
      log.record(trainer.steps_done(), *loss, time.count());
    }
    const std::int64_t step = trainer.steps_done();
    if (is_validation_due(trainer, arguments)) {
      const std::optional<Trainer::Validation> validation = try_validation(trainer);
      if (!validation) return;
      bar.record(step, *validation);
      log.record(step, *validation);
    }
    const bool is_due = arguments.checkpoint_every ? step % *arguments.checkpoint_every == 0
                                                   : start - saved >= std::chrono::minutes(1);
    if (!is_due || arguments.checkpoint.empty() || step == last) continue;
    trainer.save_checkpoint(arguments.checkpoint);
    saved = Clock::now();
  } while (trainer.steps_done() < last);
}

/// After a failure that the weights have survived, as when an archive has gone. False if they have
/// not, or the checkpoint cannot be written.
bool try_checkpoint(const Trainer& trainer, const fs::path& path) {
  try {
    trainer.save_checkpoint(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// `run_steps`. If that fails, the steps that it has taken are not lost.
void run_or_save_steps(Trainer& trainer, const TrainArguments& arguments) {
  const std::int64_t first = trainer.steps_done();
  try {
    run_steps(trainer, arguments);
  } catch (const Error& error) {
    const fs::path checkpoint = checkpoint_path(arguments);
    if (trainer.steps_done() == first || !try_checkpoint(trainer, checkpoint)) throw;
    throw Error(fmt::format("{}; to go on after step {}, add --resume {}", error.what(),
                            trainer.steps_done(), checkpoint.string()));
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
  require_named_labels(arguments);
  Trainer trainer(model,
                  std::vector<Trainer::Examples>(arguments.data.begin(), arguments.data.end()),
                  train_options);
  const std::int64_t last = last_step(trainer);
  if (!is_first_rank) {
    if (follow_steps(trainer, arguments)) return 0;
    // Once a rank has gone, mpirun kills the rest, and rank 0 is still writing its checkpoint.
    std::this_thread::sleep_for(std::chrono::seconds(10));
    return stop_signal;
  }
  print_weights(trainer);
  run_or_save_steps(trainer, arguments);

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
