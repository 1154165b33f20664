#include "optimize/decompose.hpp"

#include <algorithm>

#include "ir/decomposable/attention.hpp"
#include "optimize/attention/leave_matrices_to_backward.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

bool is_barrier(const ir::Node& node) { return node.as<ir::Barrier>() != nullptr; }

bool has_flash_attention(const ir::Node& attention) {
  const auto is_empty = [](const ir::Type& type) { return type.elements() == 0; };
  return widened(attention.types().front().dtype) == DType::f32 &&
         std::ranges::none_of(attention.types(), is_empty);
}

/// Whether a later pass or a kernel takes the op as it is.
bool stays_whole(const ir::Node& node) {
  if (ir::attention_of(node) != nullptr) return has_flash_attention(node);
  return is_barrier(node) || node.as<ir::Dequantize>() != nullptr ||
         node.as<ir::UpdateSlice>() != nullptr;
}

ir::Function decompose_if(const ir::Function& f,
                          const std::function<bool(const ir::Node&)>& is_chosen) {
  const auto is_replaced = [&](const ir::Node& node) {
    return is_decomposable(node.op()) && is_chosen(node);
  };
  if (!any_node(f, is_replaced)) return f;
  const auto replacement = [&](const ir::NodePtr& node, const ir::Node& /*original*/) {
    if (!is_replaced(*node)) return ir::results_of(node);
    const ir::Function body = lower_to_primitives(*decomposition_of(*node));
    return ir::inline_call(decompose_if(body, is_chosen), node->operands());
  };
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return rewrite::rebuild(region, replacement); });
}

}  // namespace

ir::Function decompose(const ir::Function& f) {
  return decompose_if(leave_matrices_to_backward(f),
                      [](const ir::Node& node) { return !stays_whole(node); });
}

ir::Function remove_barriers(const ir::Function& f) { return decompose_if(f, is_barrier); }

}  // namespace plait::optimize
