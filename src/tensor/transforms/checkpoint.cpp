#include "transform/recompute/checkpoint.hpp"

#include <plait/checkpoint.hpp>

#include "rewrite/instantiate.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait::detail {

Tensors checkpoint(FlatCall& call, Where where) {
  const tensor::Closure f = tensor::trace_call("checkpoint", call, where);
  if (f.names.empty()) return {};
  if (!f.function.effects().binders.empty()) {
    tensor::fail_at(where, "checkpoint: no extent in the function may depend on data");
  }
  const auto build = [&](const tensor::Values& operands, ir::Effects& around) {
    const auto body = [&](const tensor::Values& parameters, ir::Effects& effects) {
      return rewrite::instantiate(f.function, parameters, effects);
    };
    ir::Composite op = {transform::checkpoint_kind,
                        tensor::build_function(types_of(operands), body)};
    // Only a function's own checks are run.
    around.checks = op.body->effects().checks;
    return ir::results_of(ir::make_node(std::move(op), operands));
  };
  return tensor::record(ir::joined(tensor::cells_of(call.arguments.tensors()), f.captured), f.names,
                        where, build, f.hidden);
}

}  // namespace plait::detail
