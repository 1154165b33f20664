#include <fmt/format.h>
#include <plait/transforms.hpp>

#include <algorithm>

#include "driver/model.hpp"
#include "driver/weights.hpp"
#include "ir/build.hpp"
#include "tensor/trace.hpp"

namespace plait {
namespace {

using Weights = std::map<std::string, Tensor>;

/// The model as a function of `given`, and then of its inputs.
ir::Function with_weights_as_parameters(const Model& model, const Weights& given, Where where) {
  if (given.empty()) return model.state().function();
  const std::vector<Weight> stored = driver::weights_of(model);
  tensor::Values parameters;
  driver::StandIns stand_ins;
  for (const auto& [name, value] : given) {
    const auto found = std::ranges::find(stored, name, &Weight::name);
    if (found == stored.end()) tensor::fail_at(where, "call: the model has no weight \"{}\"", name);
    const ir::Type type = {found->value.dtype(), ir::to_shape(found->value.shape())};
    parameters.push_back(ir::parameter(name, type));
    stand_ins.emplace(name, parameters.back());
  }
  return driver::apply(model, parameters, stand_ins);
}

tensor::Names axes_of(const Port& port) { return {port.axes.begin(), port.axes.end()}; }

/// `x` with its axes in the order of `port`.
Tensor in_order_of(const Port& port, const Tensor& x, Where where) {
  const tensor::Names names = axes_of(port);
  if (x.axes().empty() || names.empty()) return x;
  if (!std::ranges::is_permutation(x.axes(), names)) {
    tensor::fail_at(where, "call: input \"{}\" has the axes [{}], but got {}", port.name,
                    fmt::join(port.axes, ", "), tensor::shape_text(x));
  }
  return positional(x, names, where);
}

}  // namespace

Weights weights(const Model& model) {
  Weights trainable;
  for (const Weight& weight : driver::weights_of(model)) {
    if (weight.is_trainable) trainable.emplace(weight.name, tensor::borrow(weight.value));
  }
  return trainable;
}

std::vector<Tensor> call(const Model& model, const std::vector<Tensor>& inputs,
                         const Weights& weights, Where where) {
  if (inputs.size() != model.inputs().size()) {
    tensor::fail_at(where, "call: the model takes {} inputs, but got {}", model.inputs().size(),
                    inputs.size());
  }
  std::vector<Tensor> arguments;
  for (const auto& [name, value] : weights) arguments.push_back(value);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    arguments.push_back(in_order_of(model.inputs()[i], inputs[i], where));
  }
  for (const Tensor& argument : arguments) {
    if (argument.axes().empty()) continue;
    tensor::fail_at(where, "call: the model takes positional tensors, but got {}; use positional()",
                    tensor::shape_text(argument));
  }
  std::vector<tensor::Names> names;
  names.reserve(model.outputs().size());
  for (const Port& port : model.outputs()) names.push_back(axes_of(port));
  return record_call(with_weights_as_parameters(model, weights, where), tensor::cells_of(arguments),
                     std::move(names), where);
}

}  // namespace plait
