#include "ir/composite.hpp"

#include "base/overloaded.hpp"
#include "ir/build.hpp"
#include "ir/function.hpp"

namespace plait::ir {

std::shared_ptr<const Function> trace_region(const std::vector<Type>& parameters,
                                             const Trace& trace) {
  std::vector<Value> values;
  values.reserve(parameters.size());
  for (const Type& type : parameters) values.push_back(parameter("", type));
  return std::make_shared<const Function>(values, trace(values));
}

std::vector<Value> composite(std::string kind, const std::vector<Value>& operands,
                             const Trace& trace, AxisList axes) {
  Composite op = {std::move(kind), trace_region(types_of(operands), trace), std::move(axes)};
  return results_of(make_node(std::move(op), operands));
}

const Composite* as_composite(const Value& value, std::string_view kind) {
  const auto* op = value.as<Composite>();
  return op != nullptr && op->kind == kind ? op : nullptr;
}

Region decomposition_of(const Node& node) {
  const auto trace = [&](const Decomposable auto& op) -> Region {
    const OriginScope scope(node.origin());
    return trace_region(types_of(node.operands()),
                        [&](const std::vector<Value>& operands) { return op.decompose(operands); });
  };
  return std::visit(Overloaded{trace, [](const auto&) -> Region { return nullptr; }}, node.op());
}

}  // namespace plait::ir
