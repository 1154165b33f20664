#include <plait/train.hpp>

#include <cmath>
#include <cstring>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/scalar.hpp"
#include "driver/model.hpp"
#include "driver/options.hpp"
#include "driver/weights.hpp"
#include "formats/extension.hpp"
#include "formats/onnx/write.hpp"
#include "nn/training/batches.hpp"
#include "nn/training/checkpoint.hpp"
#include "nn/training/examples.hpp"
#include "nn/training/selection.hpp"
#include "nn/training/step.hpp"
#include "nn/update_rule.hpp"

namespace plait {
namespace {

using training::Progress;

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

Progress fresh_start(const std::vector<Weight>& weights, const nn::Optimizer& optimizer) {
  const auto settings = [](const auto& chosen) {
    return Progress{.learning_rate = chosen.rate, .weight_decay = chosen.weight_decay};
  };
  Progress progress = std::visit(settings, optimizer);
  for (const Weight& weight : weights) {
    progress.state.push_back(converted(weight.value, widened(weight.value.dtype())));
  }
  for (std::size_t i = 0; i < nn::count_moments(optimizer) * weights.size(); ++i) {
    Array zeros = Array::allocate(progress.state[i].dtype(), progress.state[i].shape());
    std::memset(zeros.data(), 0, zeros.bytes());
    progress.state.push_back(zeros);
  }
  return progress;
}

}  // namespace

struct Trainer::State {
  Model model;
  training::Team team;
  std::vector<Weight> stored;
  training::Identity identity;
  training::Batches batches;
  training::Step step;
  Progress progress;
  std::vector<TrainedWeight> weights;
  /// Why the run cannot go on; empty if it can.
  std::string failure;

  void require_sound() const {
    if (!failure.empty()) throw Error(failure);
  }

  /// The trained weights in their stored dtypes. Throws unless they are fit to be saved.
  [[nodiscard]] NamedArrays tuned_weights() const {
    require_sound();
    std::vector<Array> trained = ir::first_of(progress.state, stored.size());
    Mirror::make_plain(trained);
    NamedArrays tuned;
    for (const Weight& weight : stored) {
      const Array& wide = trained[tuned.size()];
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
  const auto team = training::Team::of(model, options);
  const training::Selection selection =
      training::select_weights(driver::weights_of(model), options);
  const std::vector<Array> examples = training::checked_examples(model, data, options, team.shares);
  const training::Identity identity = identify(model, selection, examples, options);

  const nn::Optimizer optimizer = default_optimizer(options.optimizer);
  team.require_agreement(identity);
  Progress progress = team.start_together([&] {
    Progress start = fresh_start(selection.trained, optimizer);
    if (!options.resume.empty()) start = read_checkpoint(options.resume, identity, start);
    start.learning_rate = options.learning_rate.value_or(start.learning_rate);
    start.weight_decay = options.weight_decay.value_or(start.weight_decay);
    return start;
  });

  const training::Step step(model, selection.trained, examples, with_settings(optimizer, progress),
                            options, team);
  state_ = std::make_unique<State>(State{model, team, selection.trained, identity,
                                         training::Batches(examples, options, team), step,
                                         std::move(progress)});
  for (const Weight& weight : selection.trained) {
    state_->weights.push_back(
        {weight.name, weight.value.dtype(), weight.value.shape(), weight.uses});
  }
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const std::vector<TrainedWeight>& Trainer::weights() const { return state_->weights; }
std::int64_t Trainer::steps_per_epoch() const { return state_->batches.per_epoch(); }
std::int64_t Trainer::steps_done() const { return state_->progress.steps; }

double Trainer::step(const std::function<bool()>& should_stop) {
  state_->require_sound();
  const backend::mpi::Impatience impatience(should_stop);
  Progress& progress = state_->progress;
  const double loss =
      state_->step.run(progress.state, progress.steps, state_->batches.at(progress.steps));
  if (!std::isfinite(loss)) {
    state_->failure = fmt::format(
        "the loss is {} at step {}, so nothing is saved; check the data, or try a lower learning "
        "rate",
        std::isnan(loss) ? "NaN" : "infinite", progress.steps + 1);
    throw Error(state_->failure);
  }
  ++progress.steps;
  return loss;
}

void Trainer::save_model(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  const NamedArrays tuned = state_->tuned_weights();
  const std::optional<onnx::Source>& source = state_->model.state().source;
  if (source && !has_extension(path, ".plait")) {
    write_with_weights(path, *source, tuned);
  } else {
    plait_file::write(path, driver::contents_of(state_->model), tuned);
  }
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  if (state_->team.rank != 0) return;
  std::ignore = state_->tuned_weights();
  write_checkpoint(path, state_->identity, state_->progress);
}

}  // namespace plait
