#include "optimize/lower_to_primitives.hpp"

#include "ir/compute_type.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

std::vector<ir::Value> lowered(const ir::NodePtr& node, const ir::Node& /*original*/) {
  if (const auto* composite = node->as<ir::Composite>()) {
    return ir::inline_call(lower_to_primitives(*composite->body), node->operands());
  }
  if (ir::fixed_compute_type(node->op())) {
    return {ir::with_explicit_casts(node->op(), node->operands())};
  }
  return ir::results_of(node);
}

}  // namespace

ir::Function lower_to_primitives(const ir::Function& f) {
  return rewrite::in_every_region(
      f, [](const ir::Function& region) { return rewrite::rebuild(region, lowered); });
}

}  // namespace plait::optimize
