#include "ir/compute_type.hpp"

#include <plait/compute_type.hpp>

#include "graph/handles.hpp"
#include "graph/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait {
namespace {

constexpr std::string_view compute_type_rule = "set_compute_type";

/// Integers never pass through a float unless a user asks for it by node, nor the other way round.
bool is_of_a_kind(const ir::Node& node, DType dtype) {
  const DType own = node.operands().front().dtype();
  return own != DType::boolean && is_float(own) == is_float(dtype);
}

ir::Function with_compute_types(const ir::Function& f, std::optional<DType> dtype,
                                const std::function<bool(const ir::NodePtr&)>& chosen,
                                rewrite::Control& control) {
  const auto set = [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects&) {
    const std::optional<DType>* fixed = compute_type_of(node->op());
    if (fixed == nullptr || *fixed == dtype || !control.allows(compute_type_rule) ||
        !chosen(original)) {
      return results_of(node);
    }
    control.record(compute_type_rule, *node);
    return results_of(ir::with_compute_type(node, dtype));
  };
  return rewrite::rebuild_deeply(f, set);
}

}  // namespace

detail::Tensors detail::with_compute_type(FlatCall& call, DType dtype, Where where) {
  const tensor::Closure f = tensor::trace_call("with_compute_type", call, where);
  const auto is_unset = [&](const ir::NodePtr& node) {
    return !ir::fixed_compute_type(node->op()) && is_of_a_kind(*node, dtype);
  };
  rewrite::Control control;
  return tensor::record_call(with_compute_types(f.function, dtype, is_unset, control),
                             ir::joined(tensor::cells_of(call.arguments.tensors()), f.captured),
                             f.names, where, f.hidden);
}

graph::Pass graph::set_compute_type(std::optional<DType> dtype,
                                    std::function<bool(const Node&)> chosen) {
  const auto is_chosen = [dtype, chosen = std::move(chosen)](const ir::NodePtr& node) {
    if (chosen) return chosen(handle_of(node));
    return !dtype || is_of_a_kind(*node, *dtype);
  };
  const auto run = [=](const ir::Function& f, rewrite::Control& control) {
    return with_compute_types(f, dtype, is_chosen, control);
  };
  return make_pass(run, {std::string(compute_type_rule)});
}

}  // namespace plait
