#include "nn/training/forward.hpp"

#include <algorithm>

#include "driver/weights/weights.hpp"
#include "ir/build.hpp"
#include "nn/training/data/model_inputs.hpp"
#include "ops/all_reduce.hpp"
#include "ops/layers/batch_statistics.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/autodiff/straight_through.hpp"

namespace plait::training {
namespace {

using ir::Value;
using Values = std::vector<Value>;

/// `f` with the next value of each of `statistics` after its results. With a `share`, each batch
/// norm measures the whole batch of all ranks, so that they train as one rank would.
ir::Function with_next_statistics(const ir::Function& f, const Values& statistics,
                                  const std::optional<Value>& share) {
  Values latest = statistics;
  const auto latest_of = [&](Value x) -> Value* {
    while (x.as<ir::Cast>() != nullptr) x = Value(x.operand(0));
    const auto found = std::ranges::find(statistics, x);
    return found == statistics.end() ? nullptr : &latest[found - statistics.begin()];
  };
  const auto track = [&](const ir::NodePtr& node, const ir::Node& /*original*/) {
    const ir::Composite* op = ops::as_batch_statistics(*node);
    if (op == nullptr) return results_of(node);
    const auto average = [&](const Value& x) {
      const Value own = mean(x, op->axes);
      return share ? ops::all_reduce(own * cast(*share, own.dtype())) : own;
    };
    // A layer that is applied twice moves its statistics twice.
    Values operands = node->operands();
    for (const int i : {1, 2}) {
      if (const Value* running = latest_of(operands[i])) {
        operands[i] = cast(*running, operands[i].dtype());
      }
    }
    Values results = ops::batch_statistics_by(average, operands, op->axes);
    for (const int i : {1, 2}) {
      Value* running = latest_of(node->operands()[i]);
      if (running != nullptr) *running = cast(results[i + 1], running->dtype());
    }
    return results;
  };
  const ir::Function tracked = rewrite::rebuild(f, track);
  return {tracked.parameters(), ir::joined(tracked.results(), latest), tracked.effects()};
}

}  // namespace

ir::Function trace_model(const Task& task, const BatchParameters& batch) {
  const Selection& weights = task.weights;
  Values parameters;
  driver::WeightValues values;
  for (const Weight& weight : ir::joined(weights.trained, weights.statistics)) {
    const DType dtype = weight.value.dtype();
    parameters.push_back(
        ir::parameter(weight.name, {widened(dtype), ir::to_shape(weight.value.shape())}));
    values.emplace(weight.name, cast(parameters.back(), dtype));
  }
  for (const auto& [weight, tie] : weights.tied) {
    values.emplace(weight.name, tie.follow(values.at(weights.trained[tie.leader].name)));
  }
  return adapt::apply(task.model, weights.adapters, ir::joined(parameters, batch.all()), values,
                      with_computed_inputs(task.model, batch.inputs));
}

ir::Function trace_loss(const Task& task, const BatchParameters& batch) {
  const ir::Function model = transform::with_straight_through_estimators(trace_model(task, batch));
  const Values statistics = ir::first_of(
      ir::rest_of(model.parameters(), task.weights.trained.size()), task.weights.statistics.size());
  const ir::Function forward = with_next_statistics(
      model, statistics, task.shares > 1 ? std::optional(batch.share) : std::nullopt);

  const ir::OriginScope scope({"loss"});
  Value loss = mean_loss(forward.results().front(), batch.labels, task.objective);
  if (task.shares > 1 || task.accumulates || task.objective.skips) {
    loss = loss * cast(batch.weight, loss.dtype());
  }
  return {forward.parameters(),
          ir::joined({loss}, ir::rest_of(forward.results(), model.results().size())),
          forward.effects()};
}

}  // namespace plait::training
