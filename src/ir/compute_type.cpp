#include "ir/compute_type.hpp"

#include <utility>

#include "ir/build.hpp"

namespace plait::ir {

std::optional<DType> fixed_compute_type(const Op& op) {
  const std::optional<DType>* field = compute_type_of(op);
  return field == nullptr ? std::nullopt : *field;
}

Value with_explicit_casts(Op op, std::vector<Value> operands) {
  const DType compute = std::exchange(*compute_type_of(op), std::nullopt).value();
  const DType dtype = make(op, operands).dtype();
  for (Value& operand : operands) operand = cast(operand, compute);
  return cast(make(std::move(op), std::move(operands)), dtype);
}

}  // namespace plait::ir
