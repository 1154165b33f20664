#include "nn/training/step.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "ir/build.hpp"
#include "nn/training/examples.hpp"
#include "nn/update_rule.hpp"
#include "ops/all_reduce.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/call_keys.hpp"

namespace plait::training {
namespace {

using ir::Value;
using Values = std::vector<Value>;

// Gradients that pass through f16 would underflow, so they are taken of the loss times a power of
// two. That starts too high, and falls until they no longer overflow, which uses all of f16's
// range.

/// Each overflow costs a repeat of the step; a larger divisor saves some, and wastes more range.
constexpr double loss_scale_divisor = 16;
/// Gradients shrink as training goes on, so the scale doubles after so many steps.
constexpr std::int64_t loss_scale_period = 100;
/// Gradients that are not finite at this scale did not overflow.
constexpr double lowest_loss_scale = 0x1p-24;

bool has_f16(const ir::Node& node) {
  return std::ranges::count(node.types(), DType::f16, &ir::Type::dtype) > 0;
}

/// The loss, and the gradients that are not known to be zero, summed over the ranks.
Values sum_over_ranks(Values results) {
  ir::AxisList positions;
  for (int i = 1; i < std::ssize(results); ++i) {
    if (!transform::is_structural_zero(results[i])) positions.push_back(i);
  }
  // Last, so that the kernels keep the order, and thus the fusion, that they have on one rank.
  positions.push_back(0);
  const Values sums = ops::all_reduce_in_buckets(ir::pick(results, positions));
  for (std::size_t i = 0; i < sums.size(); ++i) results[positions[i]] = sums[i];
  return results;
}

/// Divides the gradients by `scale`, and gives whether all are finite.
Value unscale(Values& gradients, const Value& scale) {
  Value are_finite = ir::scalar(DType::boolean, 1);
  for (Value& gradient : gradients) {
    if (transform::is_structural_zero(gradient)) continue;
    const Value largest =
        reduce(BinaryOp::max, unary(UnaryOp::abs, gradient), ir::axis_range(0, gradient.rank()));
    are_finite = binary(BinaryOp::bit_and, are_finite,
                        compare(CompareOp::less, largest, like(largest, INFINITY)));
    gradient = gradient * cast(like(scale, 1) / scale, gradient.dtype());
  }
  return are_finite;
}

/// `state` is the weights, and then each moment of them in turn. Gives the same after the update.
Values updated(Values state, const Values& gradients, const nn::Optimizer& optimizer,
               const Value& steps) {
  const double rate = std::visit([](const auto& chosen) { return chosen.rate; }, optimizer);
  const Values scalars = nn::update_scalars(optimizer, steps, ir::scalar(DType::f64, rate));
  const std::size_t count = gradients.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (transform::is_structural_zero(gradients[i])) continue;
    Values own;
    for (std::size_t j = i; j < state.size(); j += count) own.push_back(state[j]);
    own = nn::apply_update(optimizer, scalars, own, gradients[i]);
    for (std::size_t j = i; j < state.size(); j += count) state[j] = own[j / count];
  }
  return state;
}

StepProgram trace_step(const Task& task, const BatchParameters& batch,
                       const nn::Optimizer& optimizer) {
  const ir::Function loss = trace_loss(task, batch);
  const std::size_t count = task.weights.trained.size();
  Values state = ir::first_of(loss.parameters(), count);
  const Values statistics =
      ir::first_of(ir::rest_of(loss.parameters(), count), task.weights.statistics.size());
  const Value steps = ir::parameter("steps", {DType::i64});
  const Value scale = ir::parameter("loss scale", {DType::f64});

  const bool scales_loss = any_node(loss, has_f16);
  const Value seed = cast(scales_loss ? scale : like(scale, 1), loss.results().front().dtype());
  const ir::Function both = transform::pull_back(loss, state, {0}, {seed});
  Values totals =
      ir::joined({both.results().front()}, ir::rest_of(both.results(), loss.results().size()));
  if (task.shares > 1) totals = sum_over_ranks(totals);
  Values gradients = ir::rest_of(totals, 1);
  std::vector<bool> has_gradient(count);
  for (std::size_t i = 0; i < count; ++i) {
    has_gradient[i] = !transform::is_structural_zero(gradients[i]);
  }
  if (std::ranges::count(has_gradient, true) == 0) {
    fail("no trained weight gets a gradient from the model's first output, so none would change");
  }

  const ir::OriginScope scope({"update"});
  const std::optional<Value> are_finite =
      scales_loss ? std::optional(unscale(gradients, scale)) : std::nullopt;
  for (std::size_t i = 0; i < nn::count_moments(optimizer) * count; ++i) {
    state.push_back(ir::parameter("moment", state[i].type()));
  }
  Values results = ir::joined(updated(state, gradients, optimizer, steps),
                              ir::first_of(ir::rest_of(both.results(), 1), statistics.size()));
  state = ir::joined(state, statistics);
  if (are_finite) {
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (results[i] != state[i]) results[i] = select(*are_finite, results[i], state[i]);
    }
    results.push_back(*are_finite);
  }
  results.push_back(totals.front());

  const ir::Function step(ir::joined(ir::joined(state, {steps, scale}), batch.all()), results,
                          both.effects());
  const bool draws = transform::draws(step);
  return {draws ? transform::with_key_parameter(step) : step, has_gradient, scales_loss, draws};
}

/// The data fix every extent but the first.
BatchParameters batch_parameters(const Task& task, const std::vector<Array>& examples,
                                 const ir::Expr& count) {
  ir::Type labels = {examples.back().dtype(), ir::to_shape(examples.back().shape())};
  labels.shape.front() = count;
  return {input_parameters(task.model, examples, count), ir::parameter("labels", labels),
          ir::parameter("share", {DType::f64}), ir::parameter("weight", {DType::f64})};
}

driver::RunnerPtr compile_in_place(const ir::Function& step, std::size_t state_count,
                                   const CompileOptions& options) {
  std::vector<driver::InPlace> in_place(state_count);
  for (int i = 0; i < std::ssize(in_place); ++i) in_place[i] = {i, i};
  return driver::make_runner(step, options, std::move(in_place));
}

}  // namespace

TrainStep::TrainStep(const Task& task, const Batches& batches, const nn::Optimizer& optimizer,
                     CompileOptions options, bool needs_exact_sizes)
    : options_(std::move(options)) {
  const auto add_program = [&](const ir::Expr& count) {
    programs_.push_back(
        trace_step(task, batch_parameters(task, batches.examples(), count), optimizer));
    programs_.back().size = count.constant();
  };
  const std::int64_t usual = batches.size_at(0);
  const std::int64_t last = batches.size_at(batches.per_epoch() - 1);
  if (last != usual && !needs_exact_sizes) {
    add_program(ir::Symbol::bounded("batch", {1, std::max(usual, last)}, usual));
    return;
  }
  add_program(usual);
  if (last != usual) add_program(last);
}

TrainStep::Outcome TrainStep::run(Progress& progress, const Batch& batch) {
  const std::int64_t size = batch.arrays.front().shape().front();
  StepProgram& program = *std::ranges::find_if(
      programs_, [&](const StepProgram& other) { return other.size.value_or(size) == size; });
  Outcome outcome = attempt(program, progress, batch);
  while (!outcome.has_finite_gradients && std::isfinite(outcome.loss) &&
         progress.loss_scale > lowest_loss_scale) {
    progress.loss_scale /= loss_scale_divisor;
    outcome = attempt(program, progress, batch);
  }
  if ((progress.steps + 1) % loss_scale_period == 0) {
    progress.loss_scale = std::min(2 * progress.loss_scale, highest_loss_scale);
  }
  return outcome;
}

TrainStep::Outcome TrainStep::attempt(StepProgram& program, Progress& progress,
                                      const Batch& batch) const {
  std::vector<Array>& state = progress.state;
  if (!program.runner) program.runner = compile_in_place(program.function, state.size(), options_);
  const auto number = [](double value) { return to_array(Scalar::from_double(DType::f64, value)); };
  std::vector<Array> arguments = state;
  arguments.push_back(to_array(Scalar::from_integer(DType::i64, progress.steps)));
  arguments.push_back(number(progress.loss_scale));
  arguments.insert(arguments.end(), batch.arrays.begin(), batch.arrays.end());
  arguments.push_back(number(batch.share));
  arguments.push_back(number(batch.weight));
  if (program.draws) arguments.push_back(to_array(Scalar::from_bits(DType::u64, batch.key)));

  const std::vector<Array> results = program.runner->run(arguments, options_.threads, {}, nullptr);
  state = ir::first_of(results, state.size());
  return {element(results.back(), 0).to_double(),
          !program.scales_loss || element(results.end()[-2], 0).to_integer() != 0};
}

}  // namespace plait::training
