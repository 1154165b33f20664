#include "optimize/lower_to_primitives.hpp"

#include "ir/compute_type.hpp"
#include "ops/algorithms.hpp"
#include "ops/images/combine_taps.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

ir::Function lower(const ir::Function& f, bool keeps_algorithms) {
  const auto lowered = [&](const ir::NodePtr& node,
                           const ir::Node& /*original*/) -> std::vector<ir::Value> {
    if (keeps_algorithms && (ops::algorithm_of(*node) || ops::as_combined_taps(*node))) {
      return ir::results_of(node);
    }
    if (const auto* composite = node->as<ir::Composite>()) {
      return ir::inline_call(lower(*composite->body, keeps_algorithms), node->operands());
    }
    if (ir::fixed_compute_type(node->op())) {
      return {ir::with_explicit_casts(node->op(), node->operands())};
    }
    return ir::results_of(node);
  };
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return rewrite::rebuild(region, lowered); });
}

}  // namespace

ir::Function lower_to_primitives(const ir::Function& f) {
  return lower(f, /*keeps_algorithms=*/false);
}

ir::Function lower_to_primitives(const ir::Function& f, const Target& target) {
  return lower(f, /*keeps_algorithms=*/!target.gpu);
}

}  // namespace plait::optimize
