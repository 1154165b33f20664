#include "ir/compute_type.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace plait::ir {
namespace {

bool operands_are_all(DType dtype, const Node& node) {
  return std::ranges::all_of(node.operands(), [&](const Value& x) { return x.dtype() == dtype; });
}

}  // namespace

std::optional<DType> fixed_compute_type(const Op& op) {
  const std::optional<DType>* field = compute_type_of(op);
  return field == nullptr ? std::nullopt : *field;
}

std::optional<DType> effective_compute_type(const Node& node) {
  const std::optional<DType>* field = compute_type_of(node.op());
  if (field == nullptr) return std::nullopt;
  const DType first = node.operands().front().dtype();
  return field->value_or(operands_are_all(first, node) ? first : node.types().front().dtype);
}

std::optional<DType> uniform_compute_type(const Node& node) {
  const std::optional<DType> effective = effective_compute_type(node);
  return effective && operands_are_all(*effective, node) ? effective : std::nullopt;
}

NodePtr with_compute_type(const NodePtr& node, std::optional<DType> dtype) {
  Op op = node->op();
  std::optional<DType>* field = compute_type_of(op);
  if (field == nullptr) {
    fail("{}{} has no compute type; contract, conv and pool do", message_prefix(node->origin()),
         name_of(op));
  }
  *field = dtype;
  return std::make_shared<const Node>(std::move(op), node->operands(), node->origin());
}

Value with_explicit_casts(Op op, std::vector<Value> operands) {
  const DType compute = std::exchange(*compute_type_of(op), std::nullopt).value();
  const DType dtype = make(op, operands).dtype();
  for (Value& operand : operands) operand = cast(operand, compute);
  return cast(make(std::move(op), std::move(operands)), dtype);
}

}  // namespace plait::ir
