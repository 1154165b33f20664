#include "nn/training/programs/validator.hpp"

#include <plait/error.hpp>

#include "backend/mpi/ranks.hpp"
#include "base/scalar.hpp"
#include "nn/training/programs/evaluation_mode.hpp"

namespace plait::training {
namespace {

Batches in_order(Dataset data, const Task& task, const Team& team) {
  const Dealing dealing = {.batch = data.intake().batch};
  data.close();
  return {std::move(data), task.objective, dealing, team};
}

/// Gives `mean_loss`, and then the `Score` if the loss has one.
ir::Function trace_validation(const Task& task, const BatchParameters& batch) {
  const ir::Function model = in_evaluation_mode(trace_model(task, batch));
  const ir::Value& output = model.results().front();
  const ir::OriginScope scope({"loss"});
  std::vector<ir::Value> results = {mean_loss(output, batch.labels, task.objective)};
  if (task.objective.loss != TrainOptions::Loss::mse) {
    const auto [right, counted] = score_of(output, batch.labels, task.objective);
    results.insert(results.end(), {right, counted});
  }
  return {model.parameters(), results, model.effects()};
}

}  // namespace

Validator::Validator(const Task& task, Dataset data, const Team& team,
                     const CompileOptions& options)
    : batches_(in_order(std::move(data), task, team)),
      programs_(
          task, batches_.shapes(),
          [&](const BatchParameters& batch) { return trace_validation(task, batch); }, 0, options),
      shares_(team.shares) {}

Trainer::Validation Validator::run(const std::vector<Array>& weights,
                                   const std::function<bool()>& should_stop) {
  // The sum of the losses, and then the score.
  std::vector<double> sums(3);
  double labels = 0;
  for (std::int64_t i = 0; i < batches_.steps_per_epoch(); ++i) {
    if (should_stop && should_stop()) throw Stopped("the validation was stopped");
    const Batch batch = batches_.at(i).front();
    labels += static_cast<double>(batch.counted);
    const std::vector<Array> results = programs_.run(weights, batch);
    if (batch.share == 0) continue;
    sums[0] +=
        element(results[0], 0).to_double() * batch.weight * static_cast<double>(batch.counted);
    for (std::size_t j = 1; j < results.size(); ++j) sums[j] += element(results[j], 0).to_double();
  }
  batches_.close();
  if (shares_ > 1) {
    Array total = Array::allocate(DType::f64, {3});
    backend::mpi::all_reduce(Array::from(sums, {3}), total, -2);
    sums = total.to_vector<double>();
  }
  return {sums[0] / labels, sums[2] > 0 ? std::optional(sums[1] / sums[2]) : std::nullopt};
}

}  // namespace plait::training
