#include "optimize/inline_composites.hpp"

#include "rewrite/rebuild.hpp"

namespace plait::optimize {

ir::Function inline_composites(const ir::Function& f) {
  return rewrite::rebuild(f, [](const ir::NodePtr& node, const ir::Node& /*original*/) {
    const auto* composite = node->as<ir::Composite>();
    if (composite == nullptr) return ir::results_of(node);
    return ir::inline_call(inline_composites(*composite->body), node->operands());
  });
}

}  // namespace plait::optimize
