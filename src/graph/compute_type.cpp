#include "ir/compute_type.hpp"

#include <plait/compute_type.hpp>

#include "graph/handles.hpp"
#include "graph/passes.hpp"
#include "ir/composite.hpp"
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

using Choice = std::function<bool(const ir::NodePtr&)>;

ir::Function with_compute_types(const ir::Function& f, std::optional<DType> dtype,
                                const Choice& chosen, rewrite::Control& control);

/// An op such as attention has its contractions in its decomposition. It stays whole, and so keeps
/// its kernel, unless one of those is to compute in another dtype than it does.
std::vector<ir::Value> with_compute_types_within(const ir::NodePtr& node, DType dtype,
                                                 const Choice& chosen, rewrite::Control& control) {
  const auto changes = [&](const ir::NodePtr& inner) {
    return ir::uniform_compute_type(*inner) != dtype && chosen(inner);
  };
  const ir::Function body = with_compute_types(*decomposition_of(*node), dtype, changes, control);
  const auto is_set = [](const ir::Node& inner) {
    return ir::fixed_compute_type(inner.op()).has_value();
  };
  return any_node(body, is_set) ? ir::inline_call(body, node->operands()) : results_of(node);
}

ir::Function with_compute_types(const ir::Function& f, std::optional<DType> dtype,
                                const Choice& chosen, rewrite::Control& control) {
  const auto set = [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects&) {
    if (dtype && is_decomposable(node->op())) {
      return with_compute_types_within(node, *dtype, chosen, control);
    }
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
