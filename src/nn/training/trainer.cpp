#include <plait/train.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/scalar.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/model.hpp"
#include "driver/options.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/unmerge.hpp"
#include "nn/training/batches.hpp"
#include "nn/training/checkpoint.hpp"
#include "nn/training/examples.hpp"
#include "nn/training/labels.hpp"
#include "nn/training/output.hpp"
#include "nn/training/selection.hpp"
#include "nn/training/step.hpp"
#include "nn/update_rule.hpp"

namespace plait {
namespace {

using training::Progress;
using training::Selection;

/// Always in new memory.
Array converted(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array.copy();
  Array result = Array::allocate(dtype, array.shape());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    set_element(result, i, cast(element(array, i), dtype));
  }
  return result;
}

/// A mask may have been infinite from the start.
bool has_diverged(const Array& trained, const Array& stored) {
  for (std::int64_t i = 0; i < trained.size(); ++i) {
    const Scalar value = element(trained, i);
    if (!std::isfinite(value.to_double()) && value != element(stored, i)) return true;
  }
  return false;
}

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

Progress fresh_start(const Selection& weights, const nn::Optimizer& optimizer) {
  const auto settings = [](const auto& chosen) {
    return Progress{.learning_rate = chosen.rate, .weight_decay = chosen.weight_decay};
  };
  Progress progress = std::visit(settings, optimizer);
  const auto add_widened = [&](const Weight& weight) {
    progress.state.push_back(converted(weight.value, widened(weight.value.dtype())));
  };
  std::ranges::for_each(weights.trained, add_widened);
  for (std::size_t i = 0; i < nn::count_moments(optimizer) * weights.trained.size(); ++i) {
    Array zeros = Array::allocate(progress.state[i].dtype(), progress.state[i].shape());
    std::memset(zeros.data(), 0, zeros.bytes());
    progress.state.push_back(zeros);
  }
  std::ranges::for_each(weights.statistics, add_widened);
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

void require_supported(const TrainOptions& options) {
  if (options.classes) fail("this release cannot replace a head");
  if (options.lora || options.lora_alpha) fail("this release cannot train adapters");
  if (options.memory) fail("this release cannot limit a step's memory");
  if (!options.validation.empty() || options.warmup != 0 || options.clip ||
      options.accumulate != 1 || options.schedule != TrainOptions::Schedule::constant ||
      options.loss == TrainOptions::Loss::binary_cross_entropy || options.label.empty()) {
    fail(
        "this release needs labels, and has no validation, schedule, clipping, accumulation or "
        "binary cross-entropy");
  }
}

const NamedArrays& only_part(const std::vector<Examples>& data) {
  if (data.size() != 1 || data.front().index() != 0)
    fail("this release trains on one set of arrays");
  return std::get<NamedArrays>(data.front());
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
  std::int64_t total_steps;
  std::vector<std::string> notes = {};
  /// Why the run cannot go on; empty if it can.
  std::string failure;

  void require_sound() const {
    if (!failure.empty()) throw Error(failure);
  }

  /// The trained weights and then the statistics, in their stored dtypes. Throws unless they are
  /// fit to be saved.
  [[nodiscard]] NamedArrays tuned_weights() const {
    require_sound();
    const auto& [trained, tied, statistics, frozen, constants] = task.weights;
    const std::vector<Array>& state = progress.state;
    std::vector<Array> values = ir::joined(ir::first_of(state, trained.size()),
                                           ir::rest_of(state, state.size() - statistics.size()));
    Mirror::make_plain(values);
    NamedArrays tuned;
    for (const Weight& weight : ir::joined(trained, statistics)) {
      const Array& wide = values[tuned.size()];
      const DType dtype = weight.value.dtype();
      tuned.emplace_back(weight.name, wide.dtype() == dtype ? wide : converted(wide, dtype));
      if (has_diverged(tuned.back().second, weight.value)) {
        fail(
            "weight \"{}\" is NaN or infinite after step {}, so nothing is saved; try a lower "
            "learning rate",
            weight.name, progress.steps);
      }
    }
    return tuned;
  }
};

Trainer::Trainer(const Model& model, const NamedArrays& data, const TrainOptions& options) {
  driver::require_valid(options.compile);
  require_supported(options);
  for (const auto& [name, rate] : {std::pair("learning rate", options.learning_rate),
                                   {"weight decay", options.weight_decay}}) {
    if (rate && (!std::isfinite(*rate) || *rate < 0)) {
      fail("the {} is {}, but must be finite and not negative", name, *rate);
    }
  }
  driver::require_expected_symbols(model.inputs(), options.compile);
  const auto team = training::Team::of(model, options);
  const training::Outline resumed = team.share_outline([&] {
    return options.resume.empty() ? training::Outline() : training::read_outline(options.resume);
  });
  std::vector<Array> examples = training::checked_examples(model, data, options, team.shares);
  const std::int64_t largest_share =
      (std::min(examples.front().shape().front(), options.batch) - 1) / team.shares + 1;

  training::Task task = {training::with_graph_for(model, examples, largest_share)};
  task.shares = team.shares;
  if (resumed.has_stored_weights) {
    task.weights = training::select_listed(task.model, options, resumed.trained);
  } else {
    task.model = driver::unmerged(task.model);
    task.weights = training::select_weights(task.model, options, resumed.trained);
  }
  const training::Labels labels =
      training::checked_labels(task.model, examples, largest_share, options, resumed.class_axis);
  task.objective = labels.objective;

  const nn::Optimizer optimizer = default_optimizer(options.optimizer);
  const training::Identity identity =
      identify(task, examples, options, nn::count_moments(optimizer), resumed.has_stored_weights);
  team.require_agreement(identity);
  Progress progress = team.start_together([&] {
    Progress start = fresh_start(task.weights, optimizer);
    if (!options.resume.empty()) start = read_checkpoint(options.resume, identity, start);
    start.learning_rate = options.learning_rate.value_or(start.learning_rate);
    start.weight_decay = options.weight_decay.value_or(start.weight_decay);
    return start;
  });

  examples.back() = labels.values;
  const training::Batches batches(examples, task.objective.skips, options, team);
  const training::TrainStep step(task, batches, with_settings(optimizer, progress), options.compile,
                                 driver::has_graph_for_each_size(model));
  state_ = std::make_unique<State>(
      State{task, team, identity, batches, step, std::move(progress), describe(task.weights, step),
            options.steps.value_or(options.epochs * batches.per_epoch())});
}

Trainer::Trainer(const Model& model, const std::vector<Examples>& data, const TrainOptions& options)
    : Trainer(model, only_part(data), options) {}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const std::vector<TrainedWeight>& Trainer::weights() const { return state_->weights; }
const std::vector<UntrainedWeight>& Trainer::constants() const {
  return state_->task.weights.constants;
}
std::int64_t Trainer::steps_per_epoch() const { return state_->batches.per_epoch(); }
std::int64_t Trainer::steps_done() const { return state_->progress.steps; }
std::int64_t Trainer::total_steps() const { return state_->total_steps; }
std::vector<std::string> Trainer::notes() const { return state_->notes; }

Validation Trainer::validate(const std::function<bool()>& /*should_stop*/) {
  state_->require_sound();
  fail("there is nothing to validate on: the options have no validation");
}

double Trainer::step(const std::function<bool()>& should_stop) {
  state_->require_sound();
  const backend::mpi::Impatience impatience(should_stop);
  Progress& progress = state_->progress;
  const auto [loss, has_finite_gradients] =
      state_->step.run(progress, state_->batches.at(progress.steps));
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
  return loss;
}

void Trainer::save_model(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  write_model(path, state_->task, state_->tuned_weights());
}

void Trainer::save_adapters(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  write_adapters(path, state_->task, state_->tuned_weights());
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  std::ignore = state_->tuned_weights();
  write_checkpoint(path, state_->identity, state_->progress);
}

}  // namespace plait
