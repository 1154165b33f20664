#include "nn/training/step.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "ir/build.hpp"
#include "nn/training/data/arrays.hpp"
#include "nn/update_rule.hpp"
#include "ops/all_reduce.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/head/fuse_head_losses.hpp"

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

Value all_finite(const Values& gradients) {
  Value are_finite = ir::scalar(DType::boolean, 1);
  for (const Value& gradient : gradients) {
    if (transform::is_structural_zero(gradient)) continue;
    const Value largest =
        reduce(BinaryOp::max, unary(UnaryOp::abs, gradient), ir::axis_range(0, gradient.rank()));
    are_finite = binary(BinaryOp::bit_and, are_finite,
                        compare(CompareOp::less, largest, like(largest, INFINITY)));
  }
  return are_finite;
}

void multiply(Values& gradients, const Value& factor) {
  for (Value& gradient : gradients) {
    if (!transform::is_structural_zero(gradient))
      gradient = gradient * cast(factor, gradient.dtype());
  }
}

void clip(Values& gradients, double largest) {
  Values terms = gradients;
  std::erase_if(terms, transform::is_structural_zero);
  const bool is_double = std::ranges::count(terms, DType::f64, &Value::dtype) > 0;
  const Value norm = nn::norm_of_all(terms, is_double ? DType::f64 : DType::f32);
  multiply(gradients, nn::clip_factor(norm, largest));
}

/// What a batch, or all those of a step, have computed on this rank.
struct Backward {
  /// The parameters for the trained weights and the statistics.
  Values weights;
  Values statistics;
  /// The loss, and then the gradient of each weight.
  Values totals;
  Values next_statistics;
  /// Whether the gradients went through f16, and so may have overflowed.
  bool scales_loss = false;
  ir::Effects effects = {};
};

Backward trace_backward(const Task& task, const BatchParameters& batch, const Value& scale) {
  const ir::Function loss = trace_loss(task, batch);
  const std::size_t count = task.weights.trained.size();
  const std::size_t statistics = task.weights.statistics.size();
  const Values weights = ir::first_of(loss.parameters(), count);
  const bool scales_loss = any_node(loss, has_f16);
  const Value seed = cast(scales_loss ? scale : like(scale, 1), loss.results().front().dtype());
  const ir::Function both =
      transform::pull_back(transform::fuse_head_losses(loss, weights), weights, {0}, {seed});

  Values gradients = ir::rest_of(both.results(), loss.results().size());
  if (std::ranges::all_of(gradients, transform::is_structural_zero)) {
    fail("no trained weight gets a gradient from the model's first output, so none would change");
  }
  const ir::OriginScope scope({"update"});
  if (scales_loss) multiply(gradients, like(scale, 1) / scale);
  return {weights,
          ir::first_of(ir::rest_of(loss.parameters(), count), statistics),
          ir::joined({both.results().front()}, gradients),
          ir::first_of(ir::rest_of(both.results(), 1), statistics),
          scales_loss,
          both.effects()};
}

/// `state` is the weights, and then each moment of them in turn. Gives the same after the update.
Values updated(Values state, const Values& gradients, const nn::Optimizer& optimizer,
               const Values& scalars) {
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

/// How gradients become a step.
struct Update {
  const nn::Optimizer& optimizer;
  std::optional<double> clip;
  int shares;
};

/// Takes `Progress::state`, the count of steps, the rate, and then `others`. Gives the state,
/// whether the gradients were finite if the loss is scaled, and the loss.
ir::Function trace_update(const Backward& backward, const Update& update, const Values& others) {
  const Values totals = update.shares > 1 ? sum_over_ranks(backward.totals) : backward.totals;
  Values gradients = ir::rest_of(totals, 1);
  const Value steps = ir::parameter("steps", {DType::i64});
  const Value rate = ir::parameter("rate", {DType::f64});

  const ir::OriginScope scope({"update"});
  const std::optional<Value> are_finite =
      backward.scales_loss ? std::optional(all_finite(gradients)) : std::nullopt;
  if (update.clip) clip(gradients, *update.clip);
  Values state = backward.weights;
  for (std::size_t i = 0; i < nn::count_moments(update.optimizer) * gradients.size(); ++i) {
    state.push_back(ir::parameter("moment", state[i].type()));
  }
  const Values scalars = nn::update_scalars(update.optimizer, steps, rate);
  Values results =
      ir::joined(updated(state, gradients, update.optimizer, scalars), backward.next_statistics);
  state = ir::joined(state, backward.statistics);
  if (are_finite) {
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (results[i] != state[i]) results[i] = select(*are_finite, results[i], state[i]);
    }
    results.push_back(*are_finite);
  }
  results.push_back(totals.front());
  return {ir::joined(ir::joined(state, {steps, rate}), others), results, backward.effects};
}

Values parameters_like(const Values& values, const std::string& name) {
  Values parameters;
  parameters.reserve(values.size());
  for (const Value& value : values) parameters.push_back(ir::parameter(name, value.type()));
  return parameters;
}

/// Takes the sums of the totals so far, the weights, the statistics, whether this is the step's
/// first batch, and then `others`. Gives the sums, and the next statistics.
ir::Function trace_accumulation(const Backward& backward, const Values& others) {
  const Values sums = parameters_like(backward.totals, "sum");
  const Value is_first = ir::parameter("is first", {DType::boolean});
  const ir::OriginScope scope({"accumulate"});
  Values results;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    results.push_back(select(is_first, like(sums[i], 0), sums[i]) + backward.totals[i]);
  }
  const Values state = ir::joined(backward.weights, backward.statistics);
  return {ir::joined(ir::joined(sums, state), ir::joined({is_first}, others)),
          ir::joined(results, backward.next_statistics), backward.effects};
}

/// `trace_update` for totals that are typed as those of `example`. Its other parameters are their
/// sums, and the next statistics.
ir::Function trace_update_from_sums(Backward example, const std::vector<bool>& has_gradient,
                                    const Update& update) {
  const Values sums = parameters_like(example.totals, "sum");
  example.totals = sums;
  for (std::size_t i = 0; i < has_gradient.size(); ++i) {
    if (!has_gradient[i]) example.totals[i + 1] = ir::zeros(sums[i + 1].type());
  }
  example.next_statistics = parameters_like(example.statistics, "next statistic");
  example.effects = {};
  return trace_update(example, update, ir::joined(sums, example.next_statistics));
}

}  // namespace

TrainStep::TrainStep(const Task& task, const std::vector<Shapes>& shapes,
                     const nn::Optimizer& optimizer, const TrainOptions& options)
    : has_gradient_(task.weights.trained.size()), statistics_(task.weights.statistics.size()) {
  const Update update = {optimizer, options.clip, task.shares};
  const std::size_t count = has_gradient_.size();
  const std::size_t state_size = (1 + nn::count_moments(optimizer)) * count + statistics_;
  Backward backward;
  bool scales_loss = false;
  const auto trace = [&](const BatchParameters& batch) {
    const Value scale = ir::parameter("loss scale", {DType::f64});
    backward = trace_backward(task, batch, scale);
    scales_loss |= backward.scales_loss;
    for (std::size_t i = 0; i < count; ++i) {
      if (!transform::is_structural_zero(backward.totals[i + 1])) has_gradient_[i] = true;
    }
    const Values others = ir::joined({scale}, batch.all());
    return task.accumulates ? trace_accumulation(backward, others)
                            : trace_update(backward, update, others);
  };
  for_batch_.emplace(task, shapes, trace, task.accumulates ? 1 + count : state_size,
                     options.compile);
  if (!task.accumulates) return;

  backward.scales_loss = scales_loss;
  update_.emplace(trace_update_from_sums(backward, has_gradient_, update), state_size,
                  options.compile, task.memory);
  sums_.push_back(zeros(backward.totals.front().dtype(), {}));
  for (const Weight& weight : task.weights.trained) {
    sums_.push_back(zeros(widened(weight.value.dtype()), weight.value.shape()));
  }
}

TrainStep::Outcome TrainStep::run(Progress& progress, const std::vector<Batch>& batches,
                                  double rate) {
  Outcome outcome = attempt(progress, batches, rate);
  while (!outcome.has_finite_gradients && std::isfinite(outcome.loss) &&
         progress.loss_scale > lowest_loss_scale) {
    progress.loss_scale /= loss_scale_divisor;
    outcome = attempt(progress, batches, rate);
  }
  if ((progress.steps + 1) % loss_scale_period == 0) {
    progress.loss_scale = std::min(2 * progress.loss_scale, highest_loss_scale);
  }
  return outcome;
}

TrainStep::Outcome TrainStep::attempt(Progress& progress, const std::vector<Batch>& batches,
                                      double rate) {
  std::vector<Array>& state = progress.state;
  std::vector<Array> arguments = ir::joined(
      state, {to_array(Scalar::from_integer(DType::i64, progress.steps)), f64_argument(rate)});
  std::vector<Array> results;
  if (update_) {
    const std::vector<Array> statistics = accumulate(progress, batches);
    results = update_->run(ir::joined(ir::joined(std::move(arguments), sums_), statistics));
  } else {
    arguments.push_back(f64_argument(progress.loss_scale));
    results = for_batch_->run(std::move(arguments), batches.front());
  }
  state = ir::first_of(results, state.size());
  const bool scales_loss = results.size() > state.size() + 1;
  return {element(results.back(), 0).to_double(),
          !scales_loss || element(results[state.size()], 0).to_integer() != 0};
}

std::vector<Array> TrainStep::accumulate(const Progress& progress,
                                         const std::vector<Batch>& batches) {
  const std::vector<Array> weights = ir::first_of(progress.state, has_gradient_.size());
  // These are not updated in place, so a step that is stopped or repeated leaves no trace.
  std::vector<Array> statistics = ir::rest_of(progress.state, progress.state.size() - statistics_);
  for (const Batch& batch : batches) {
    const Array is_first = Array::from<bool>({&batch == &batches.front()}, {});
    const std::vector<Array> others =
        ir::joined(statistics, {is_first, f64_argument(progress.loss_scale)});
    const std::vector<Array> results =
        for_batch_->run(ir::joined(ir::joined(sums_, weights), others), batch);
    sums_ = ir::first_of(results, sums_.size());
    statistics = ir::rest_of(results, sums_.size());
  }
  return statistics;
}

}  // namespace plait::training
