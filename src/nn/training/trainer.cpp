#include <plait/train.hpp>

#include <algorithm>
#include <cmath>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/mirror.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/unmerge.hpp"
#include "formats/fill_pages.hpp"
#include "nn/training/checkpoint.hpp"
#include "nn/training/data/arrays.hpp"
#include "nn/training/data/labels.hpp"
#include "nn/training/data/model_inputs.hpp"
#include "nn/training/output.hpp"
#include "nn/training/programs/program_memory.hpp"
#include "nn/training/programs/validator.hpp"
#include "nn/training/recipe.hpp"
#include "nn/training/selection.hpp"
#include "nn/training/step.hpp"
#include "nn/update_rule.hpp"
#include "runtime/cores.hpp"

namespace plait {
namespace {

using training::converted;
using training::Examples;
using training::Notes;
using training::Progress;
using training::Selection;

nn::Optimizer default_optimizer(TrainOptions::Optimizer kind) {
  if (kind == TrainOptions::Optimizer::sgd) return nn::Sgd();
  if (kind == TrainOptions::Optimizer::adam) return nn::Adam();
  return nn::AdamW();
}

nn::Optimizer with_settings(nn::Optimizer optimizer, const Progress& progress) {
  const auto set = [&](auto& chosen) {
    chosen.rate = progress.learning_rate;
    chosen.weight_decay = progress.weight_decay;
  };
  std::visit(set, optimizer);
  return optimizer;
}

Progress fresh_start(const Selection& weights, const nn::Optimizer& optimizer, int threads) {
  const auto settings = [](const auto& chosen) {
    return Progress{.learning_rate = chosen.rate, .weight_decay = chosen.weight_decay};
  };
  Progress progress = std::visit(settings, optimizer);
  std::vector<Array> wide;
  for (const Weight& weight : weights.trained) {
    const DType dtype = widened(weight.value.dtype());
    wide.push_back(dtype == weight.value.dtype() ? weight.value : converted(weight.value, dtype));
  }
  std::vector<Array> moments;
  for (int i = 0; i < nn::count_moments(optimizer); ++i) moments = ir::joined(moments, wide);
  progress.state =
      copies_and_zeros(wide, moments, threads == 0 ? runtime::available_cores() : threads);
  for (const Weight& weight : weights.statistics) {
    progress.state.push_back(converted(weight.value, widened(weight.value.dtype())));
  }
  return progress;
}

std::vector<TrainedWeight> describe(const Selection& weights, const training::TrainStep& step) {
  std::vector<TrainedWeight> all;
  const auto add = [&](const Weight& weight) -> TrainedWeight& {
    return all.emplace_back(
        TrainedWeight{weight.name, weight.value.dtype(), weight.value.shape(), weight.uses});
  };
  for (std::size_t i = 0; i < weights.trained.size(); ++i) {
    add(weights.trained[i]).has_gradient = step.has_gradient(i);
  }
  for (const auto& [weight, tie] : weights.tied) {
    add(weight).tied_to = weights.trained[tie.leader].name;
  }
  for (const Weight& weight : weights.statistics) add(weight).is_statistic = true;
  return all;
}

/// The model as it trains, and what becomes of each of its weights. The objective is still open.
training::Task prepare_task(training::Dataset& data, const TrainOptions& options,
                            const training::Outline& resumed, Notes& notes) {
  const training::Intake& intake = data.intake();
  data.open(0);
  training::Task task = {.model = training::with_graph_for(intake.model, data.shapes(0),
                                                           largest_share(data.count(0), intake)),
                         .shares = intake.shares,
                         .accumulates = options.accumulate > 1,
                         .needs_exact_sizes = driver::has_graph_for_each_size(intake.model)};
  if (resumed.has_stored_weights) {
    task.weights = training::select_listed(task.model, options, resumed.trained);
  } else {
    auto prepared =
        training::select_weights(driver::unmerged(task.model), options, resumed.trained);
    task.model = std::move(prepared.model);
    task.weights = std::move(prepared.weights);
    notes = ir::joined(std::move(notes), prepared.notes);
  }
  return task;
}

/// Absent without validation data. `identity` gets their fingerprint, on which ranks must agree.
std::optional<training::Validator> validator_for(training::Task task,
                                                 const training::Intake& intake,
                                                 const training::Team& team,
                                                 const TrainOptions& options,
                                                 training::Identity& identity, Notes& notes) {
  if (options.validation.empty()) return std::nullopt;
  training::Dataset data(options.validation, "validation", intake);
  task.objective = checked_labels(task.model, data, std::nullopt, task.objective.class_axis);
  identity.validation = data.fingerprint();
  for (const std::string& note : data.notes()) training::add_note(notes, note);
  return training::Validator(task, std::move(data), team, options.compile);
}

}  // namespace

struct Trainer::State {
  training::Task task;
  training::Team team;
  training::Identity identity;
  training::Batches batches;
  training::TrainStep step;
  Progress progress;
  std::vector<TrainedWeight> weights;
  training::Schedule schedule;
  std::optional<training::Validator> validator;
  Notes notes;
  /// Why the run cannot go on; empty if it can.
  std::string failure = {};

  void require_sound() const {
    if (!failure.empty()) throw Error(failure);
  }

  /// The trained weights and then the statistics, as the steps keep them.
  [[nodiscard]] std::vector<Array> wide_weights() const {
    const std::vector<Array>& state = progress.state;
    return ir::joined(ir::first_of(state, task.weights.trained.size()),
                      ir::rest_of(state, state.size() - task.weights.statistics.size()));
  }

  /// The same in their stored dtypes. Throws unless they are fit to be saved.
  [[nodiscard]] NamedArrays tuned_weights() const {
    require_sound();
    std::vector<Array> values = wide_weights();
    Mirror::make_plain(values);
    NamedArrays tuned;
    for (const Weight& weight : ir::joined(task.weights.trained, task.weights.statistics)) {
      const Array& wide = values[tuned.size()];
      const DType dtype = weight.value.dtype();
      tuned.emplace_back(weight.name, wide.dtype() == dtype ? wide : converted(wide, dtype));
      if (training::has_diverged(tuned.back().second, weight.value)) {
        fail(
            "weight \"{}\" is NaN or infinite after step {}, so nothing is saved; try a lower "
            "learning rate",
            weight.name, progress.steps);
      }
    }
    return tuned;
  }
};

Trainer::Trainer(const Model& model, const NamedArrays& data, const TrainOptions& options)
    : Trainer(model, std::vector<Examples>{data}, options) {}

Trainer::Trainer(const Model& model, const std::vector<Examples>& data,
                 const TrainOptions& options) {
  training::require_valid(options);
  if (data.empty()) fail("the data have no examples");
  driver::require_expected_symbols(model.inputs(), options.compile);
  const auto team = training::Team::of(model, options);
  const training::Outline resumed = team.share_outline([&] {
    return options.resume.empty() ? training::Outline() : training::read_outline(options.resume);
  });
  Notes notes;
  const training::Intake intake = {model, training::label_of(model, data.front(), options, notes),
                                   options.loss, options.batch, team.shares};
  training::Dataset examples(data, "data", intake);
  training::Task task = prepare_task(examples, options, resumed, notes);
  task.objective = checked_labels(task.model, examples, options.class_axis, resumed.class_axis);
  notes = ir::joined(examples.notes(), notes);
  const std::string fingerprint = examples.fingerprint();
  training::Batches batches(std::move(examples), task.objective,
                            {options.batch, options.accumulate, options.shuffle, options.seed},
                            team);
  const auto schedule = training::Schedule::of(options, batches.steps_per_epoch());

  const nn::Optimizer optimizer = default_optimizer(options.optimizer);
  task.memory =
      std::make_shared<training::ProgramMemory>(options.memory, task, nn::count_moments(optimizer));
  training::Identity identity = identify(task, fingerprint, options, schedule,
                                         nn::count_moments(optimizer), resumed.has_stored_weights);
  std::optional<training::Validator> validator =
      validator_for(task, intake, team, options, identity, notes);
  team.require_agreement(identity);
  Progress progress = team.start_together([&] {
    Progress start = fresh_start(task.weights, optimizer, options.compile.threads);
    if (!options.resume.empty()) start = read_checkpoint(options.resume, identity, start);
    start.learning_rate = options.learning_rate.value_or(start.learning_rate);
    start.weight_decay = options.weight_decay.value_or(start.weight_decay);
    return start;
  });

  const training::TrainStep step(task, batches.shapes(), with_settings(optimizer, progress),
                                 options);
  state_ = std::make_unique<State>(State{task, team, identity, std::move(batches), step,
                                         std::move(progress), describe(task.weights, step),
                                         schedule, std::move(validator), notes});
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const std::vector<TrainedWeight>& Trainer::weights() const { return state_->weights; }
const std::vector<UntrainedWeight>& Trainer::constants() const {
  return state_->task.weights.constants;
}
std::int64_t Trainer::steps_per_epoch() const { return state_->batches.steps_per_epoch(); }
std::int64_t Trainer::steps_done() const { return state_->progress.steps; }
std::int64_t Trainer::total_steps() const { return state_->schedule.total_steps; }
std::vector<std::string> Trainer::notes() const { return state_->notes; }

Trainer::Validation Trainer::validate(const std::function<bool()>& should_stop) {
  state_->require_sound();
  if (!state_->validator) fail("there is nothing to validate on: the options have no validation");
  const backend::mpi::Impatience impatience(should_stop);
  state_->progress.has_unfinished_validation = true;
  const Validation result = state_->validator->run(state_->wide_weights(), should_stop);
  state_->progress.has_unfinished_validation = false;
  return result;
}

bool Trainer::has_unfinished_validation() const {
  return state_->progress.has_unfinished_validation;
}

double Trainer::step(const std::function<bool()>& should_stop) {
  state_->require_sound();
  const backend::mpi::Impatience impatience(should_stop);
  Progress& progress = state_->progress;
  const double rate = progress.learning_rate * state_->schedule.factor(progress.steps);
  const auto [loss, has_finite_gradients] =
      state_->step.run(progress, state_->batches.at(progress.steps), rate);
  if (!std::isfinite(loss) || !has_finite_gradients) {
    const char* const fault = std::isnan(loss)   ? "the loss is NaN"
                              : std::isinf(loss) ? "the loss is infinite"
                                                 : "a gradient is NaN or infinite";
    state_->failure = fmt::format(
        "{} at step {}, so nothing is saved; check the data, or try a lower learning rate", fault,
        progress.steps + 1);
    throw Error(state_->failure);
  }
  ++progress.steps;
  progress.has_unfinished_validation = false;
  return loss;
}

void Trainer::save_model(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  // To merge adapters takes a copy of the matrices that have them.
  state_->task.memory->free_workspace();
  write_model(path, state_->task, state_->tuned_weights());
}

void Trainer::save_adapters(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  write_adapters(path, state_->task, state_->tuned_weights());
}

bool Trainer::has_adapters() const { return !state_->task.weights.adapters.empty(); }

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  std::ignore = state_->tuned_weights();
  write_checkpoint(path, state_->identity, state_->progress);
}

}  // namespace plait
