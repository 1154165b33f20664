#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/error.hpp>
#include <plait/npy.hpp>
#include <plait/ranks.hpp>

#include <algorithm>
#include <thread>

#include "commands.hpp"
#include "files.hpp"
#include "text.hpp"
#include "train/steps.hpp"
#include "train/weight_list.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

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

void require_not_beyond_the_end(const Trainer& trainer) {
  const std::int64_t last = trainer.total_steps();
  if (last < trainer.steps_done()) {
    throw Error(fmt::format(
        "the checkpoint is at step {}, beyond this run's {}: --steps and --epochs count from the "
        "start of training",
        trainer.steps_done(), last));
  }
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
int run_or_save_steps(Trainer& trainer, const TrainArguments& arguments) {
  const std::int64_t first = trainer.steps_done();
  try {
    return run_steps(trainer, arguments);
  } catch (const Error& error) {
    const fs::path checkpoint = checkpoint_path(arguments);
    if (trainer.steps_done() == first || !try_checkpoint(trainer, checkpoint)) throw;
    throw Error(fmt::format("{}; to go on after step {}, add --resume {}", error.what(),
                            trainer.steps_done(), checkpoint.string()));
  }
}

void save_interrupted_run(const Trainer& trainer, const fs::path& checkpoint) {
  // One who has forgotten --resume presses Ctrl-C.
  if (std::error_code error; trainer.steps_done() == 0 && exists(checkpoint, error)) {
    print_message(fmt::format("interrupted before the first step; {} is left as it was",
                              checkpoint.string()));
    return;
  }
  trainer.save_checkpoint(checkpoint);
  print_message(fmt::format("interrupted after step {}; to go on, add --resume {}",
                            trainer.steps_done(), checkpoint.string()));
}

/// If either the checkpoint or the model cannot be saved, as when the disk is full, the other is.
void save_finished_run(const Trainer& trainer, const TrainArguments& arguments) {
  const fs::path checkpoint = checkpoint_path(arguments);
  const bool has_checkpoint = !arguments.checkpoint.empty() && try_checkpoint(trainer, checkpoint);
  try {
    // First, as the model may replace its own file, which a second try would need.
    if (!arguments.adapters.empty()) trainer.save_adapters(arguments.adapters);
    trainer.save_model(arguments.output);
  } catch (const Error& error) {
    print_message(error.what());
    if (!has_checkpoint) trainer.save_checkpoint(checkpoint);
    throw Error(fmt::format("the trained model is not saved; to try again, add --resume {}",
                            checkpoint.string()));
  }
  if (has_checkpoint || arguments.checkpoint.empty()) return;
  try {
    trainer.save_checkpoint(checkpoint);
  } catch (const Error& error) {
    throw Error(fmt::format("{}; the trained model is saved all the same", error.what()));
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
  require_not_beyond_the_end(trainer);
  if (!arguments.adapters.empty() && !trainer.has_adapters()) {
    throw Error(
        "--adapters has nothing to save: no layer gets an adapter, so only the new head trains. "
        "Leave --adapters out; the model of -o has the head");
  }
  if (!is_first_rank) {
    const int signal = run_steps(trainer, arguments);
    // Once a rank has gone, mpirun kills the rest, and rank 0 is still writing its checkpoint.
    if (signal != 0) std::this_thread::sleep_for(std::chrono::seconds(10));
    return signal;
  }
  print_weights(trainer, arguments.options.lora.has_value());
  const int signal = run_or_save_steps(trainer, arguments);
  if (signal == 0) {
    save_finished_run(trainer, arguments);
  } else {
    save_interrupted_run(trainer, checkpoint_path(arguments));
  }
  return signal;
}

}  // namespace plait::cli
