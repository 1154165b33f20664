#include "optimize/attention/leave_matrices_to_backward.hpp"

#include <algorithm>

#include "ir/decomposable/attention.hpp"
#include "ir/remarks.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

ir::Function leave_matrices_in_one_region(const ir::Function& f) {
  const rewrite::Uses uses(f);
  const auto rebuilt = [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects&) {
    std::vector<ir::Value> cotangents = results_of(node);
    const auto* op = node->as<ir::AttentionBackward>();
    if (op == nullptr) return cotangents;
    constexpr int sinks = ir::AttentionCotangents::sinks;
    const int first_bias = op->forward.has_sinks ? sinks + 1 : sinks;
    const auto is_used = [&](const ir::Value& x) { return uses.count(x) > 0; };
    if (std::ranges::any_of(ir::rest_of(results_of(original), first_bias), is_used)) {
      remark(ir::SlowPath::attention_not_fused, *node, "the gradient of its bias is needed");
      return ir::inline_call(*decomposition_of(*node), node->operands());
    }
    // In f64 the whole op will be decomposed, which is more exact.
    if (op->forward.has_sinks && cotangents[sinks].dtype() == DType::f32) {
      cotangents[sinks] = cotangent_of_sinks(*node);
    }
    return cotangents;
  };
  return rewrite::rebuild_with_effects(f, rebuilt);
}

}  // namespace

ir::Function leave_matrices_to_backward(const ir::Function& f) {
  const auto gives_more = [](const ir::Node& node) {
    return node.as<ir::AttentionBackward>() != nullptr &&
           std::ssize(node.types()) > ir::AttentionCotangents::sinks;
  };
  return any_node(f, gives_more) ? rewrite::in_every_region(f, leave_matrices_in_one_region) : f;
}

}  // namespace plait::optimize
