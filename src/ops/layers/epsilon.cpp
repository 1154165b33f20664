#include "ops/layers/epsilon.hpp"

#include "ir/build.hpp"

namespace plait::ops {

double epsilon_of(const ir::Function& body) {
  for (const ir::NodePtr& node : body.nodes()) {
    const auto* op = node->as<ir::Unary>();
    if (op == nullptr || op->kind != UnaryOp::sqrt) continue;
    for (const ir::Value& term : node->operands()[0].node->operands()) {
      if (const std::optional<Scalar> epsilon = uniform_value(term)) return epsilon->to_double();
    }
  }
  return 0;
}

}  // namespace plait::ops
