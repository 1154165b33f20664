// Reverse mode makes `AttentionBackward` of an attention. Forward mode, and the derivatives of that
// op, go through the decompositions.

#include "ir/decomposable/attention.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/attention/score_formula.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// Derivative rules build composites, which a formula of scores cannot have.
Function without_composites(const Function& f) {
  return rewrite::rebuild_deeply(f, [](const NodePtr& node, const NodePtr&, Effects&) {
    const auto* op = node->as<Composite>();
    return op == nullptr ? results_of(node) : inline_call(*op->body, node->operands());
  });
}

/// Whether the backward op would give a cotangent for each operand that has a tangent.
bool suits_backward_op(const Attention& op, const Tangents& tangents) {
  if (tangents[AttentionOperands::scale_position]) return false;
  const std::optional<Value> dropout = Score::of(op.score_mod->results()).dropout;
  const Values& parameters = op.score_mod->parameters();
  // The score operands come last in both.
  for (std::ptrdiff_t i = 1; dropout && i < std::ssize(parameters); ++i) {
    if (tangents.end()[-i] && follows_from(*dropout, parameters.end()[-i])) return false;
  }
  return true;
}

}  // namespace

Region vjp_of_score(const Function& score_mod) {
  const Values& parameters = score_mod.parameters();
  const Mask floats = mask_of(parameters, [](const Value& x) { return is_float(x.dtype()); });
  const Function both =
      vjp(score_mod, marked(axis_range(0, static_cast<int>(parameters.size())), floats), {0});
  const Values cotangents = rest_of(both.results(), score_mod.results().size());
  return region_of(without_composites({both.parameters(), cotangents}));
}

Dual jvp_rule(const Attention& op, const Perturbed& at) {
  const Values& operands = at.node->operands();
  if (at.purpose == Purpose::evaluate || !suits_backward_op(op, at.tangents)) {
    return jvp_of_body(*decomposition_of(*at.node), at);
  }
  Mask has_cotangent = mask_of(operands, [](const Value& x) { return is_float(x.dtype()); });
  has_cotangent[AttentionOperands::scale_position] = false;
  const auto backward = [&](const Values& given) {
    const NodePtr node = make_node(AttentionBackward{op, vjp_of_score(*op.score_mod)}, given);
    return with_zeros(scattered(has_cotangent, results_of(node)), operands);
  };
  const std::vector<Type>& results = at.node->types();
  const Region rule = trace_region(joined(types_of(operands), joined(results, results)), backward);
  return {results_of(at.node),
          awaiting_transpose(*rule, at.node, with_zeros(at.tangents, operands))};
}

}  // namespace plait::transform
