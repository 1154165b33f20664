#include "optimize/simplify/hoist_projections.hpp"

#include "ir/control/control.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/vmap/hoist_products.hpp"

namespace plait::optimize {
namespace {

constexpr std::string_view projection_rule = "hoist_projections";

/// With this many rows, a product runs at full speed, and its result is better used from the cache.
constexpr std::int64_t ample_rows = 64;
/// How many times a stacked value may exceed the scan's own. An LSTM's gates are four states wide;
/// but a scan over chunks may be there to keep a far wider result out of memory.
constexpr std::int64_t most_widening = 8;

/// For each step: the elements of the slices that it reads, and of the results that it stacks.
ir::Expr streamed_elements(const ir::Scan& op) {
  const std::vector<ir::Value> slices =
      ir::first_of(ir::rest_of(op.body->parameters(), op.carried), op.scanned);
  ir::Expr count = 0;
  for (const ir::Value& x : ir::joined(slices, ir::rest_of(op.body->results(), op.carried))) {
    count = count + x.type().elements();
  }
  return count;
}

transform::HoistingPolicy projection_policy(const ir::Scan& op) {
  const auto may_stack = [limit = streamed_elements(op) * most_widening](const ir::Value& x) {
    return is_view(x.node->op()) ||
           (x.as<ir::Custom>() == nullptr && prove_less_equal(x.type().elements(), limit));
  };
  const auto gains = [](const ir::Value& x, const ir::Value& weight) {
    return x.as<ir::Gather>() == nullptr &&
           !prove_less_equal(weight.type().elements() * (2 * ample_rows), operation_count(*x.node));
  };
  return {may_stack, gains};
}

}  // namespace

ir::Function hoist_projections(const ir::Function& f, rewrite::Control& control) {
  control.introduce(projection_rule);
  const auto hoist = [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects&) {
    const auto* op = node->as<ir::Scan>();
    if (op == nullptr || op->scanned == 0 || !op->symbols.empty() ||
        prove_less_equal(op->length, 1) || !control.allows(projection_rule)) {
      return results_of(node);
    }
    std::vector<ir::Value> results = transform::hoist_products(node, projection_policy(*op));
    if (results != results_of(node)) control.record(projection_rule, *node);
    return rewrite::conform(std::move(results), node, projection_rule);
  };
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return rewrite::rebuild_control(region, hoist); });
}

}  // namespace plait::optimize
