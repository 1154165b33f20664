#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/save.hpp>
#include <plait/transforms.hpp>

#include <algorithm>

#include "driver/model.hpp"
#include "driver/weights/built_in.hpp"
#include "driver/weights/new_values.hpp"
#include "driver/weights/unmerge.hpp"
#include "driver/weights/weight_roles.hpp"
#include "driver/weights/weights.hpp"
#include "ir/build.hpp"
#include "tensor/keys.hpp"
#include "tensor/transforms/trace.hpp"
#include "transform/autodiff/straight_through.hpp"

namespace plait {
namespace {

using Weights = std::map<std::string, Tensor>;

/// The model as a function of `given`, and then of its inputs.
ir::Function with_weights_as_parameters(const Model& stored, const Weights& given, Where where) {
  if (given.empty()) return stored.state().function();
  const Model model = driver::unmerged(stored);
  const std::vector<driver::WeightRole> roles = driver::roles_of(model);
  tensor::Values parameters;
  driver::WeightValues values;
  for (const auto& entry : given) {
    const std::string& name = entry.first;
    const auto found = std::ranges::find_if(
        roles, [&](const driver::WeightRole& role) { return role.weight.name == name; });
    if (found == roles.end()) tensor::fail_at(where, "call: the model has no weight \"{}\"", name);
    const Array& value = found->weight.value;
    parameters.push_back(ir::parameter(name, {value.dtype(), ir::to_shape(value.shape())}));
    values.emplace(name, parameters.back());
  }
  for (const driver::WeightRole& role : roles) {
    if (!role.tie) continue;
    const auto leader = values.find(roles[role.tie->leader].weight.name);
    if (leader == values.end()) continue;
    values.emplace(role.weight.name, role.tie->follow(leader->second));
  }
  return driver::apply(model, parameters, values);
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

std::vector<Tensor> call_with(const Model& model, const std::vector<Tensor>& inputs,
                              const Weights& weights, const std::optional<Tensor>& key,
                              Where where) {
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
  const ir::Function f = transform::with_straight_through_estimators(
      driver::with_built_in_marked(with_weights_as_parameters(model, weights, where), model));
  return tensor::record_model_call(f, tensor::cells_of(arguments), key, std::move(names), where);
}

}  // namespace

Weights weights(const Model& model) {
  Weights trainable;
  for (const driver::WeightRole& role : driver::roles_of(driver::unmerged(model))) {
    if (role.is_learned()) trainable.emplace(role.weight.name, tensor::borrow(role.weight.value));
  }
  return trainable;
}

Model with_weights(const Model& model, const Weights& weights, Where where) {
  NamedArrays values;
  for (const auto& [name, tensor] : weights) {
    if (!tensor.axes().empty()) {
      tensor::fail_at(where, "with_weights: \"{}\" must be positional, but is {}; use positional()",
                      name, tensor::shape_text(tensor));
    }
    values.emplace_back(name, tensor.to_array(where));
  }
  try {
    return driver::with_tuned_values(model, std::move(values));
  } catch (const Error& error) {
    tensor::fail_at(where, "with_weights: {}", error.what());
  }
}

std::vector<Tensor> call(const Model& model, const std::vector<Tensor>& inputs,
                         const Weights& weights, Where where) {
  return call_with(model, inputs, weights, std::nullopt, where);
}

std::vector<Tensor> call(const Model& model, const std::vector<Tensor>& inputs,
                         const Weights& weights, const Tensor& key, Where where) {
  return call_with(model, inputs, weights, key, where);
}

}  // namespace plait
