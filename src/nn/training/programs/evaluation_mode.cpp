#include "nn/training/programs/evaluation_mode.hpp"

#include "base/scalar.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/layers/batch_statistics.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::training {
namespace {

/// Whether `node` is `select(!(uniform < rate), factor, 0)`, by which `ops::dropout` multiplies.
/// Saved models have it in this form, so it cannot become a composite.
bool is_dropout_factor(const ir::Node& node) {
  if (node.as<ir::Select>() == nullptr) return false;
  const ir::Value& is_kept = node.operands()[0];
  const auto* negation = is_kept.as<ir::Unary>();
  if (negation == nullptr || negation->kind != UnaryOp::bit_not) return false;
  const ir::Value& is_dropped = is_kept.operand(0);
  const auto* comparison = is_dropped.as<ir::Compare>();
  const std::optional<Scalar> otherwise = ir::uniform_value(node.operands()[2]);
  return comparison != nullptr && comparison->kind == CompareOp::less &&
         as_composite(is_dropped.operand(0), "uniform") != nullptr && otherwise &&
         otherwise->to_double() == 0;
}

}  // namespace

ir::Function in_evaluation_mode(const ir::Function& f) {
  return rewrite::rebuild_deeply(
      f, [](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects&) -> std::vector<ir::Value> {
        const std::vector<ir::Value>& x = node->operands();
        if (ops::as_batch_statistics(*node) != nullptr) return {x[1], x[2], x[1], x[2]};
        if (!is_dropout_factor(*node)) return results_of(node);
        const ir::Type& type = node->types().front();
        return {ir::full(type.shape, traits(type.dtype).one)};
      });
}

}  // namespace plait::training
