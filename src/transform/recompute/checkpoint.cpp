#include "transform/recompute/checkpoint.hpp"

#include "ir/composite.hpp"
#include "rewrite/instantiate.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/flow.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// The operands and the results between which a derivative passes.
struct Passage {
  AxisList inputs;
  Mask outputs;
};

AxisList positions_in(const Mask& mask) {
  return marked(axis_range(0, static_cast<int>(mask.size())), mask);
}

Passage passage_through(const Function& body, const Perturbed& at) {
  const Reach reach = reach_of(body, marked(body.parameters(), presence(at.tangents)));
  Passage passage = {.outputs = reach.of(body.results())};
  for (std::size_t i = 0; i < at.wanted.size(); ++i) {
    passage.outputs[i] = passage.outputs[i] && at.wanted[i];
  }
  for (const int i : positions_in(wanted_operands(*at.node, passage.outputs))) {
    if (at.tangents[i]) passage.inputs.push_back(i);
  }
  return passage;
}

/// A rule as a composite has it, for the inputs of `passage`.
Function vjp_that_recomputes(const Function& body, const Passage& passage) {
  const Values operands = parameters_for(body.parameters());
  const Values cotangents = parameters_for(body.results());
  Values apart;
  for (const Value& x : operands) apart.push_back(make(Barrier{}, {x}));

  const Function both = vjp(body, passage.inputs, positions_in(passage.outputs));
  const Function backward(both.parameters(), rest_of(both.results(), body.results().size()));
  Effects effects;
  Values gradients =
      rewrite::splice(backward, joined(apart, marked(cotangents, passage.outputs)), effects);
  return {joined(joined(operands, parameters_for(body.results())), cotangents),
          std::move(gradients)};
}

/// They are a checkpoint too, in case they are differentiated in turn.
Values checkpointed_tangents(const Function& body, const Passage& passage, const Values& operands) {
  const Function both = jvp(body, passage.inputs);
  const Values tangents = marked(rest_of(both.results(), body.results().size()), passage.outputs);
  return results_of(
      make_node(Composite{checkpoint_kind, region_of({both.parameters(), tangents})}, operands));
}

}  // namespace

bool is_checkpoint(const Composite& op) { return op.kind == checkpoint_kind && !op.jvp && !op.vjp; }

Dual jvp_of_checkpoint(const Composite& op, const Perturbed& at) {
  const Passage passage = passage_through(*op.body, at);
  Dual dual = {results_of(at.node), Tangents(at.wanted.size())};
  if (passage.inputs.empty()) return dual;
  const Values given = present(pick(at.tangents, passage.inputs));
  const Values tangents =
      at.purpose == Purpose::evaluate
          ? checkpointed_tangents(*op.body, passage, joined(at.node->operands(), given))
          : present(
                marked(awaiting_transpose(vjp_that_recomputes(*op.body, passage), at.node, given),
                       passage.outputs));
  dual.tangents = scattered(passage.outputs, tangents);
  return dual;
}

}  // namespace plait::transform
