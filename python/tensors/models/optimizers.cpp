// Optimizers and schedules, for plait.nn.

#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>
#include <plait/optimizers.hpp>

#include <array>
#include <bit>

#include "tensors/transforms/tree.hpp"

namespace plait::python {
namespace {

/// The class of an optimizer, which can be copied and pickled. All its fields are doubles.
template <class T>
nb::class_<T> optimizer_class(nb::module_& module, const char* name, const char* doc,
                              const std::vector<const char*>& keywords) {
  using Fields = std::array<double, sizeof(T) / sizeof(double)>;
  return nb::class_<T>(module, name, nb::is_final(), doc)
      .def("__repr__",
           [name, keywords](nb::handle optimizer) {
             std::string text;
             for (const char* keyword : keywords) {
               const nb::str value = nb::repr(nb::getattr(optimizer, keyword));
               text += (text.empty() ? "" : ", ") + std::string(keyword) + "=" + value.c_str();
             }
             return std::string(name) + "(" + text + ")";
           })
      .def("__getstate__", [](const T& optimizer) { return std::bit_cast<Fields>(optimizer); })
      .def("__setstate__", [](T& place, const Fields& fields) {
        std::construct_at(&place, std::bit_cast<T>(fields));
      });
}

/// A constructor with a keyword for each field, whose default is that of C++; and the fields.
template <class T>
void define_adam(nb::module_& module, const char* name, const char* doc) {
  const T usual;
  optimizer_class<T>(module, name, doc, {"rate", "beta1", "beta2", "epsilon", "weight_decay"})
      .def(
          "__init__",
          [](T* place, double rate, double beta1, double beta2, double epsilon, double decay) {
            std::construct_at(place, T{rate, beta1, beta2, epsilon, decay});
          },
          "rate"_a = usual.rate, nb::kw_only(), "beta1"_a = usual.beta1, "beta2"_a = usual.beta2,
          "epsilon"_a = usual.epsilon, "weight_decay"_a = usual.weight_decay)
      .def_ro("rate", &T::rate, "The learning rate.")
      .def_ro("beta1", &T::beta1, "The decay of the running mean of the gradient.")
      .def_ro("beta2", &T::beta2, "The decay of the running mean of the squared gradient.")
      .def_ro("epsilon", &T::epsilon, "Added to the denominator, to keep it above zero.")
      .def_ro("weight_decay", &T::weight_decay, "How strongly parameters are pulled to zero.");
}

void define_sgd(nb::module_& module) {
  const nn::Sgd usual;
  optimizer_class<nn::Sgd>(module, "Sgd",
                           "Stochastic gradient descent, as in PyTorch. Use it with `update`.",
                           {"rate", "momentum", "weight_decay"})
      .def(
          "__init__",
          [](nn::Sgd* place, double rate, double momentum, double decay) {
            std::construct_at(place, nn::Sgd{rate, momentum, decay});
          },
          "rate"_a = usual.rate, nb::kw_only(), "momentum"_a = usual.momentum,
          "weight_decay"_a = usual.weight_decay)
      .def_ro("rate", &nn::Sgd::rate, "The learning rate.")
      .def_ro("momentum", &nn::Sgd::momentum, "The decay of the velocity; 0 for none.")
      .def_ro("weight_decay", &nn::Sgd::weight_decay,
              "How strongly parameters are pulled to zero.");
}

using PythonState = Hinted<"TrainState[T]">;

/// `tensors` has the parameters, each of `moments` trees like them, the steps and perhaps the
/// skips.
PythonState state_of(const Skeleton& like, std::size_t count, std::size_t moments,
                     std::span<const Tensor> tensors) {
  const auto take = [&](std::size_t size) {
    const std::span<const Tensor> first = tensors.first(size);
    tensors = tensors.subspan(size);
    return first;
  };
  const nb::object parameters = like.rebuild(take(count));
  nb::list averages;
  for (std::size_t i = 0; i < moments; ++i) averages.append(like.rebuild(take(count)));
  const std::optional<Tensor> skipped =
      tensors.size() > 1 ? std::optional(tensors[1]) : std::nullopt;
  static const nb::handle type = imported("plait._train_state", "TrainState");
  return type(parameters, averages, Tensor(tensors[0]), nb::cast(skipped, nb::rv_policy::copy));
}

PythonState first_state(const nn::Optimizer& optimizer, const Hinted<"T">& parameters) {
  const Tree tree(parameters);
  const nn::TrainState<Tensors> state = nn::make_train_state(optimizer, tree.tensors);
  return state_of(tree.skeleton, tree.tensors.size(), state.moments.size(), flatten(state));
}

PythonState next_state(const nn::Optimizer& optimizer, const PythonState& state,
                       const Hinted<"T">& gradients, const std::optional<Operand>& rate) {
  const Tree parameters(nb::getattr(state, "parameters"));
  const Tensors flat = flatten_like(parameters.skeleton, gradients);
  NamedTensors all = parameters.named_tensors();
  const nb::list moments(nb::getattr(state, "moments"));
  for (const nb::handle moment : moments) {
    for (const Tensor& x : flatten_like(parameters.skeleton, moment)) all.emplace_back("moment", x);
  }
  all.emplace_back("steps", require_tensor("update: the steps", nb::getattr(state, "steps")));
  if (const nb::object skipped = state.attr("skipped"); !skipped.is_none()) {
    all.emplace_back("skipped", require_tensor("update: the skips", skipped));
  } else if (detail::any_vanishes(flat)) {
    if (auto none = detail::none_skipped(optimizer, flat.size()))
      all.emplace_back("skipped", *none);
  }
  const double own_rate = std::visit([](const auto& chosen) { return chosen.rate; }, optimizer);
  return state_of(parameters.skeleton, flat.size(), moments.size(),
                  detail::update(optimizer, all, flat, rate.value_or(own_rate)));
}

void define_decay(nb::module_& module, const char* name,
                  Tensor (*schedule)(const Tensor&, const nn::Decay&, Where), const char* doc) {
  const nn::Decay usual;
  module.def(
      name,
      [schedule](const Tensor& step, std::int64_t steps, double peak, double last,
                 std::int64_t warmup) { return schedule(step, {peak, last, warmup, steps}, {}); },
      "step"_a, nb::kw_only(), "steps"_a, "peak"_a = usual.peak, "last"_a = usual.last,
      "warmup"_a = usual.warmup, doc);
}

void define_schedules(nb::module_& module) {
  define_decay(
      module, "cosine_decay", nn::cosine_decay,
      "The learning rate of a cosine schedule at `step`, which is usually `state.steps`.\n\n"
      "The rate rises to `peak` over `warmup` steps, falls to `last` at step `steps`,\n"
      "and stays there.");
  define_decay(
      module, "linear_decay", nn::linear_decay,
      "The learning rate of a linear schedule at `step`, with the arguments of `cosine_decay`.");
  const nn::StepDecay usual;
  module.def(
      "step_decay",
      [](const Tensor& step, double first, double factor, std::int64_t every) {
        return nn::step_decay(step, {first, factor, every});
      },
      "step"_a, nb::kw_only(), "first"_a = usual.first, "factor"_a = usual.factor,
      "every"_a = usual.every,
      "The learning rate of a staircase schedule: `first * factor ** (step // every)`.");
}

}  // namespace

void define_optimizers(nb::module_& module) {
  define_sgd(module);
  define_adam<nn::Adam>(module, "Adam",
                        "The Adam optimizer, as in PyTorch. Use it with `update`.\n\n"
                        "Its weight decay is added to the gradient, as an L2 penalty.");
  define_adam<nn::AdamW>(module, "AdamW",
                         "The AdamW optimizer, as in PyTorch. Use it with `update`.\n\n"
                         "Its weight decay is decoupled: it shrinks the parameter directly.");
  module.def("make_train_state", first_state, "optimizer"_a, "parameters"_a,
             "The `TrainState` with which `optimizer` starts to train a tree of `parameters`.");
  module.def("update", next_state, "optimizer"_a, "state"_a, "gradients"_a, "rate"_a = nb::none(),
             "Takes one optimizer step, and returns the next `TrainState`.\n\n"
             "`gradients` is a tree like `state.parameters`. `rate`, a number or a scalar\n"
             "tensor, overrides the optimizer's learning rate. A parameter that is not a\n"
             "float, or that has no gradient, stays as it is.");
  module.def(
      "global_norm",
      [](const Hinted<"object">& tree) { return nn::global_norm(Tree(tree).tensors); }, "tree"_a,
      "The Euclidean norm of all the tree's floats together.");
  module.def(
      "clip_norm", [](const Hinted<"T">& gradients, double largest) -> Hinted<"T"> {
        const Tree tree(gradients);
        return tree.skeleton.rebuild(nn::clip_norm(tree.tensors, largest));
      },
      "gradients"_a, "largest"_a,
      "`gradients`, scaled down if their global norm exceeds `largest`.");
  define_schedules(module);
}

}  // namespace plait::python
