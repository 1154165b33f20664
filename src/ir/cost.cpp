#include "base/overloaded.hpp"
#include "ir/composite.hpp"
#include "ir/function.hpp"

namespace plait::ir {

Expr operation_count(const Node& node) {
  const auto outputs = [&] { return node.types().front().elements(); };
  const auto operand = [&](int position) -> const Value& { return node.operands()[position]; };
  const auto count = Overloaded{
      [&](const Reduce&) { return operand(0).type().elements(); },
      [&](const Cumulate&) { return outputs(); },
      [&](const Scatter&) { return operand(2).type().elements(); },
      [&](const Contract& op) {
        return 2 * outputs() * product(pick(operand(0).shape(), op.left_sum));
      },
      [&](const Conv&) {
        const Shape& weights = operand(1).shape();
        return 2 * outputs() * sym::product({weights.begin(), weights.end() - 1});
      },
      [&](const Pool& op) {
        Expr reads = outputs();
        for (const WindowAxis& axis : op.window) reads = reads * axis.kernel;
        return reads;
      },
      [&](const Composite& op) { return operation_count(*op.body); },
      [&](const Decomposable auto&) { return operation_count(*decomposition_of(node)); },
      [&](const Sort&) { return operand(0).type().elements(); },
      [&](const If& op) {
        return max(operation_count(*op.then_branch), operation_count(*op.else_branch));
      },
      [&](const While& op) { return op.trips * operation_count(*op.body); },
      [&](const Scan& op) { return op.length * operation_count(*op.body); },
      [&](const auto&) { return is_elementwise(node.op()) ? outputs() : 0; },
  };
  return std::visit(count, node.op());
}

Expr operation_count(const Function& function) {
  Expr total = 0;
  for (const NodePtr& node : function.nodes()) total = total + operation_count(*node);
  return total;
}

}  // namespace plait::ir
