#pragma once

// Optimizers, as pure functions of trees, with PyTorch's formulas and defaults:
//
//     const nn::Adam adam = {.rate = 1e-3};
//     auto step = jit([&](const nn::TrainState<Net>& state, const Tensor& x, const Tensor& y) {
//       auto [loss, gradients] = value_and_grad(loss_of)(state.parameters, x, y);
//       return std::pair(update(adam, state, gradients), loss);
//     });
//     auto state = make_train_state(adam, net);
//     std::tie(state, loss) = step(std::move(state), x, y);  // Updates the state in place.

#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

namespace plait::nn {

struct Sgd {
  double rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

/// Its weight decay is added to the gradient.
struct Adam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

/// Its weight decay shrinks the parameter directly.
struct AdamW {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
};

using Optimizer = std::variant<Sgd, Adam, AdamW>;

/// Parameters, and what an optimizer remembers of them. It is a tree too.
template <class Tree>
struct TrainState {
  Tree parameters;
  /// Running averages: none for plain SGD, one with momentum, and two for Adam and AdamW. They are
  /// f32 for f16 and bf16 parameters.
  std::vector<Tree> moments;
  /// The updates so far: an i64 scalar.
  Tensor steps;
  /// For Adam and AdamW, which correct a parameter by the number of its own updates: the steps that
  /// each has sat out for want of a gradient. An i64 vector, in the order of `flatten`. A state
  /// that is put together without it gets it from the first update that one sits out.
  std::optional<Tensor> skipped = std::nullopt;

  PLAIT_FIELDS(parameters, moments, steps, skipped)
};

}  // namespace plait::nn

namespace plait::detail {

// The same as those of `nn` below, on the tensors of their trees in the order of `flatten`.
PLAIT_API std::vector<std::vector<Tensor>> zero_moments(const nn::Optimizer& optimizer,
                                                        const std::vector<Tensor>& parameters,
                                                        Where where);
PLAIT_API std::optional<Tensor> none_skipped(const nn::Optimizer& optimizer,
                                             std::size_t parameters);
/// Whether one of them is zero or missing, so that its parameter may sit the step out.
PLAIT_API bool any_vanishes(const std::vector<Tensor>& gradients);
PLAIT_API std::vector<Tensor> update(const nn::Optimizer& optimizer, const NamedTensors& state,
                                     const std::vector<Tensor>& gradients, const Operand& rate);
PLAIT_API Tensor global_norm(const std::vector<Tensor>& tensors, Where where);
PLAIT_API std::vector<Tensor> clip_norm(std::vector<Tensor> tensors, double largest, Where where);

}  // namespace plait::detail

namespace plait::nn {

template <class Tree>
TrainState<Tree> make_train_state(const Optimizer& optimizer, const Tree& parameters,
                                  Where where = Where::current()) {
  TrainState<Tree> state = {parameters, {}, Tensor::from<std::int64_t>({0}, {}, where)};
  const std::vector<Tensor> flat = flatten(parameters);
  for (auto& zeros : plait::detail::zero_moments(optimizer, flat, where)) {
    state.moments.push_back(unflatten(parameters, std::move(zeros)));
  }
  state.skipped = plait::detail::none_skipped(optimizer, flat.size());
  return state;
}

/// The state after one step at `rate`, a number or a scalar, in place of the optimizer's own. A
/// parameter that is not a float, or that has no gradient, stays as it is, and so do its moments.
template <class Tree>
[[nodiscard]] TrainState<Tree> update(const Optimizer& optimizer, const TrainState<Tree>& state,
                                      const Tree& gradients, const Operand& rate) {
  const std::vector<Tensor> flat = plait::detail::flatten_like(state.parameters, gradients);
  TrainState<Tree> whole = state;
  if (!whole.skipped && plait::detail::any_vanishes(flat)) {
    whole.skipped = plait::detail::none_skipped(optimizer, flat.size());
  }
  return unflatten(whole, plait::detail::update(optimizer, flatten_named(whole), flat, rate));
}

/// The same, at the optimizer's own rate.
template <class Tree>
[[nodiscard]] TrainState<Tree> update(const Optimizer& optimizer, const TrainState<Tree>& state,
                                      const Tree& gradients, Where where = Where::current()) {
  const double rate = std::visit([](const auto& chosen) { return chosen.rate; }, optimizer);
  return update(optimizer, state, gradients, Operand(rate, where));
}

/// The Euclidean norm of all the tree's floats together: an f32 scalar, or f64 if any of them is.
template <class Tree>
Tensor global_norm(const Tree& tree, Where where = Where::current()) {
  return plait::detail::global_norm(flatten(tree), where);
}

/// `gradients`, scaled down if their global norm exceeds `largest`. Structural zeros stay such.
template <class Tree>
[[nodiscard]] Tree clip_norm(const Tree& gradients, double largest,
                             Where where = Where::current()) {
  return unflatten(gradients, plait::detail::clip_norm(flatten(gradients), largest, where));
}

// Schedules. Each gives the rate, as an f32 scalar, from `TrainState::steps`. They are part of the
// graph, so a changing rate compiles nothing.

/// The rate rises in equal parts to `peak` over the first `warmup` steps, falls to `last` at step
/// `steps`, and stays there.
struct Decay {
  double peak = 1e-3;
  double last = 0;
  std::int64_t warmup = 0;
  std::int64_t steps = 0;
};

PLAIT_API Tensor cosine_decay(const Tensor& step, const Decay& decay,
                              Where where = Where::current());
PLAIT_API Tensor linear_decay(const Tensor& step, const Decay& decay,
                              Where where = Where::current());

/// The rate starts at `first`, and is multiplied by `factor` after `every` so many steps.
struct StepDecay {
  double first = 1e-3;
  double factor = 0.1;
  std::int64_t every = 1;
};

PLAIT_API Tensor step_decay(const Tensor& step, const StepDecay& decay,
                            Where where = Where::current());

}  // namespace plait::nn
