#include "graph/tensor_code.hpp"

#include "tensor/lazy/freeze.hpp"

namespace plait::graph {

TensorCode::TensorCode(std::string_view kind)
    : tracer_(kind, {}, tensor::Tracer::Keeps::dependent, tensor::Tracer::Runs::repeatedly) {
  tracer_.adopt_every_symbol();
}

Tensor TensorCode::tensor_for(const ir::Value& value) {
  const auto [place, is_new] = stand_ins_.try_emplace(value);
  if (is_new) {
    place->second = tracer_.parameter(value.type(), {});
    operands_.push_back(value);
  }
  return place->second;
}

std::vector<Tensor> TensorCode::tensors_for(const tensor::Values& values) {
  std::vector<Tensor> tensors;
  tensors.reserve(values.size());
  for (const ir::Value& value : values) tensors.push_back(tensor_for(value));
  return tensors;
}

tensor::Values TensorCode::values_for(const std::vector<Tensor>& results) {
  const tensor::Closure closure = tensor::close_and_freeze(tracer_, results);
  const auto reject = [&](std::string_view what) {
    fail("{}a {} cannot {}", message_prefix(ir::OriginScope::current()), tracer_.trace()->kind,
         what);
  };
  if (!closure.captured.empty()) reject("capture a traced tensor");
  if (!closure.function.effects().binders.empty()) reject("have an extent that depends on data");
  return ir::inline_call(closure.function, operands_);
}

}  // namespace plait::graph
