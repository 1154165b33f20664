#include "tensor/transforms/derivative.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "tensor/transforms/dependence.hpp"

namespace plait::tensor {

Closure trace_call(std::string_view kind, detail::FlatCall& call, Where where) {
  call.require_assigned(kind, where);
  Tracer tracer(kind, where);
  const std::vector<Tensor> arguments = call.arguments.tensors();
  const std::vector<Tensor> parameters = tracer.parameters_like(arguments);
  const std::vector<Tensor> results = call.invoke(parameters);
  inherit_differentiated(arguments, parameters);
  return tracer.close(results);
}

std::vector<Names> names_of(const std::vector<Tensor>& tensors) {
  std::vector<Names> names;
  names.reserve(tensors.size());
  for (const Tensor& x : tensors) names.push_back(x.axes());
  return names;
}

Tensor align_change(std::string_view role, const Tensor& change, const Tensor& value, Where where) {
  const auto reject = [&] {
    fail_at(where, "{} of {}{} cannot be {}{}", role, to_string(value.dtype()), shape_text(value),
            to_string(change.dtype()), shape_text(change));
  };
  if (change.dtype() != value.dtype() || change.rank() != value.rank() ||
      !std::ranges::is_permutation(change.axes(), value.axes())) {
    reject();
  }
  const ir::AxisList order = value.axes().empty() ? ir::axis_range(0, value.rank())
                                                  : positions_of(role, change, value.axes(), where);
  const ir::Shape& shape = type_of(value).shape;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (prove_different(type_of(change).shape[order[axis]], shape[axis])) reject();
  }
  if (std::ranges::is_sorted(order)) return change;
  return make_tensor({change}, value.axes(), where,
                     [&](const Values& values) { return ir::permute(values[0], order); });
}

void require_loss(std::string_view op, const ir::Type& type, const Names& names, Where where) {
  if (is_float(type.dtype) && type.rank() == 0) return;
  fail_at(where, "{}: the loss must be a float scalar, but is {}{}", op, to_string(type.dtype),
          shape_text(hold(std::make_shared<Cell>(type), names)));
}

}  // namespace plait::tensor
