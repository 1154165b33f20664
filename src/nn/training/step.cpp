#include "nn/training/step.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "driver/weights.hpp"
#include "ir/all_reduce.hpp"
#include "ir/build.hpp"
#include "ir/composites.hpp"
#include "nn/update_rule.hpp"
#include "transform/differentiate.hpp"
#include "transform/structural_zero.hpp"

namespace plait::training {
namespace {

using ir::Value;
using Values = std::vector<Value>;

/// The data fix every extent but the first, and that one too unless the last batch is short.
Values batch_parameters(const Model& model, const std::vector<Array>& examples,
                        const TrainOptions& options, Team team) {
  const std::int64_t count = examples.front().shape().front();
  const std::int64_t size = team.share_of(std::min(count, options.batch)).count;
  const std::int64_t last = team.share_of((count - 1) % options.batch + 1).count;
  const ir::Expr extent =
      last == size ? ir::Expr(size)
                   : ir::Expr(ir::Symbol::bounded("batch", {1, std::max(size, last)}, size));
  Values parameters;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    ir::Type type = {examples[i].dtype(), ir::to_shape(examples[i].shape())};
    type.shape.front() = extent;
    const bool is_input = i < model.inputs().size();
    parameters.push_back(ir::parameter(is_input ? model.inputs()[i].name : options.label, type));
  }
  parameters.push_back(ir::parameter("weight", {DType::f64}));
  return parameters;
}

Value mean_loss(const Value& output, const Value& labels, TrainOptions::Loss loss) {
  const Value x = cast(output, widened(output.dtype()));
  const auto mean_of = [](const Value& all) { return mean(all, ir::axis_range(0, all.rank())); };
  if (loss == TrainOptions::Loss::mse) {
    const Value error = x - cast(reshape(labels, x.shape()), x.dtype());
    return mean_of(error * error);
  }
  const ir::Shape one_for_each(x.shape().begin(), x.shape().end() - 1);
  return mean_of(sparse_cross_entropy(x, reshape(labels, one_for_each), x.rank() - 1));
}

/// Takes the weights, widened, and then the batch, which ends with its weight.
ir::Function trace_loss(const Model& model, const std::vector<Weight>& weights, const Values& batch,
                        TrainOptions::Loss loss, Team team) {
  Values parameters;
  driver::StandIns stand_ins;
  for (const Weight& weight : weights) {
    const DType dtype = weight.value.dtype();
    parameters.push_back(
        ir::parameter(weight.name, {widened(dtype), ir::to_shape(weight.value.shape())}));
    stand_ins.emplace(weight.name, cast(parameters.back(), dtype));
  }
  const ir::Function forward = driver::apply(model, ir::joined(parameters, batch), stand_ins,
                                             ir::first_of(batch, model.inputs().size()));
  const ir::OriginScope scope({"loss"});
  Value mean = mean_loss(forward.results().front(), batch.end()[-2], loss);
  if (team.shares > 1) mean = mean * cast(batch.back(), mean.dtype());
  return {forward.parameters(), {mean}, forward.effects()};
}

/// The loss, and the gradients that are not known to be zero, summed over the ranks.
Values sum_over_ranks(Values results) {
  ir::AxisList positions;
  for (int i = 1; i < std::ssize(results); ++i) {
    if (!transform::is_structural_zero(results[i])) positions.push_back(i);
  }
  // Last, so that the kernels keep the order, and thus the fusion, that they have on one rank.
  positions.push_back(0);
  const Values sums = all_reduce_in_buckets(ir::pick(results, positions));
  for (std::size_t i = 0; i < sums.size(); ++i) results[positions[i]] = sums[i];
  return results;
}

/// Takes the state, the count of steps and the batch. Gives the state and the loss.
ir::Function trace_step(const Model& model, const std::vector<Weight>& weights, const Values& batch,
                        const nn::Optimizer& optimizer, TrainOptions::Loss loss, Team team) {
  const int count = static_cast<int>(weights.size());
  const ir::Function both = transform::value_and_grad(trace_loss(model, weights, batch, loss, team),
                                                      ir::axis_range(0, count));
  const Values totals = team.shares > 1 ? sum_over_ranks(both.results()) : both.results();
  const Values gradients = ir::rest_of(totals, 1);
  if (std::ranges::all_of(gradients, transform::is_structural_zero)) {
    fail("no trained weight gets a gradient from the model's first output, so none would change");
  }
  Values state(both.parameters().begin(), both.parameters().begin() + count);
  for (int i = 0; i < nn::count_moments(optimizer) * count; ++i) {
    state.push_back(ir::parameter("moment", state[i].type()));
  }

  const ir::OriginScope scope({"update"});
  const Value steps = ir::parameter("steps", {DType::i64});
  const double rate = std::visit([](const auto& chosen) { return chosen.rate; }, optimizer);
  const Values scalars = nn::update_scalars(optimizer, steps, ir::scalar(DType::f64, rate));
  Values results = state;
  for (int i = 0; i < count; ++i) {
    if (transform::is_structural_zero(gradients[i])) continue;
    Values own;
    for (std::size_t j = i; j < state.size(); j += count) own.push_back(state[j]);
    own = nn::apply_update(optimizer, scalars, own, gradients[i]);
    for (std::size_t j = i; j < state.size(); j += count) results[j] = own[j / count];
  }
  results.push_back(totals.front());
  state.push_back(steps);
  return {ir::joined(state, batch), results, both.effects()};
}

driver::RunnerPtr compile_in_place(const ir::Function& step, std::size_t state_count,
                                   const CompileOptions& options) {
  std::vector<driver::InPlace> in_place(state_count);
  for (int i = 0; i < std::ssize(in_place); ++i) in_place[i] = {i, i};
  return driver::make_runner(step, options, std::move(in_place));
}

}  // namespace

Step::Step(const Model& model, const std::vector<Weight>& weights,
           const std::vector<Array>& examples, const nn::Optimizer& optimizer,
           const TrainOptions& options, Team team)
    : function_(trace_step(model, weights, batch_parameters(model, examples, options, team),
                           optimizer, options.loss, team)),
      options_(options.compile) {}

double Step::run(std::vector<Array>& state, std::int64_t steps_done, const Batch& batch) {
  if (!runner_) runner_ = compile_in_place(function_, state.size(), options_);
  std::vector<Array> arguments = state;
  arguments.push_back(to_array(Scalar::from_integer(DType::i64, steps_done)));
  arguments.insert(arguments.end(), batch.arrays.begin(), batch.arrays.end());
  arguments.push_back(to_array(Scalar::from_double(DType::f64, batch.weight)));
  state = runner_->run(arguments, options_.threads, {}, nullptr);
  const double loss = element(state.back(), 0).to_double();
  state.pop_back();
  return loss;
}

}  // namespace plait::training
