// The jvp rules of branches and loops. Each gives one node that computes values and tangents.

#include "ir/control/control.hpp"
#include "transform/autodiff/linear.hpp"
#include "transform/flow.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// A region with tangents for some of its parameters.
struct PerturbedRegion {
  PerturbedRegion(const Function& region, const Mask& perturbed, const Mask& wanted,
                  Purpose purpose)
      : directions(scattered(perturbed, parameters_for(marked(region.parameters(), perturbed)))),
        dual(tangents_of(region, region.parameters(), directions, wanted, purpose)) {}

  Tangents directions;
  Dual dual;
};

Mask perturbed_operands(const Perturbed& at, const Mask& wanted) {
  Mask perturbed = presence(at.tangents);
  for (std::size_t i = 0; i < wanted.size(); ++i) perturbed[i] = perturbed[i] && wanted[i];
  return perturbed;
}

/// `values` in the groups that end at `ends`. Each group is followed by its marked tangents.
Values paired_groups(const Values& values, const Tangents& tangents, const Mask& mask,
                     const std::vector<int>& ends) {
  Values all;
  int first = 0;
  for (const int end : joined(ends, {static_cast<int>(values.size())})) {
    all = joined(std::move(all), pick(values, axis_range(first, end)));
    all = joined(std::move(all),
                 with_zeros(marked(tangents, mask, first, end), marked(values, mask, first, end)));
    first = end;
  }
  return all;
}

/// Undoes `paired_groups` for results, whose first group ends at `end`.
Dual unpaired_results(const NodePtr& node, const Mask& mask, int end) {
  Mask is_tangent(end, false);
  is_tangent.resize(end + count_marks(mask, 0, end), true);
  is_tangent.resize(is_tangent.size() + mask.size() - end, false);
  is_tangent.resize(node->types().size(), true);
  const Values all = results_of(node);
  return {marked(all, inverted(is_tangent)), scattered(mask, marked(all, is_tangent))};
}

Dual unperturbed(const Perturbed& at) { return {results_of(at.node), Tangents(at.wanted.size())}; }

Dual through_branches(If op, const Perturbed& at) {
  const Mask operands = perturbed_operands(at, wanted_operands(*at.node, at.wanted));
  const Mask captured = rest_of(operands, 1);
  const PerturbedRegion yes(*op.then_branch, captured, at.wanted, at.purpose);
  const PerturbedRegion no(*op.else_branch, captured, at.wanted, at.purpose);
  Mask results = presence(yes.dual.tangents);
  add_marks(results, presence(no.dual.tangents), results.size());
  if (!has_mark(results)) return unperturbed(at);

  const auto extended = [&](const Function& branch, const PerturbedRegion& perturbed) {
    const Dual& dual = perturbed.dual;
    return region_of({joined(branch.parameters(), present(perturbed.directions)),
                      paired_groups(dual.results, dual.tangents, results, {}), dual.effects});
  };
  op.then_branch = extended(*op.then_branch, yes);
  op.else_branch = extended(*op.else_branch, no);
  op.types = joined(op.types, marked(op.types, results));
  return unpaired_results(
      make_node(op, paired_groups(at.node->operands(), at.tangents, operands, {})), results, 0);
}

Dual through_loop(const Function& body, const Perturbed& at) {
  Op op = at.node->op();
  const int carried = carried_count(op);
  const std::vector<int> ends = {carried, first_captured(op)};
  const Mask asked = wanted_operands(*at.node, at.wanted);
  Mask wanted = at.wanted;
  add_marks(wanted, asked, carried);

  Mask operands = perturbed_operands(at, asked);
  PerturbedRegion step(body, operands, wanted, at.purpose);
  while (add_marks(operands, presence(step.dual.tangents), carried)) {
    step = PerturbedRegion(body, operands, wanted, at.purpose);
  }
  Mask results = presence(step.dual.tangents);
  add_marks(results, operands, carried);
  if (!has_mark(marked(results, at.wanted))) return unperturbed(at);

  op = with_regions(std::move(op), [&](const Region&) {
    return region_of({paired_groups(body.parameters(), step.directions, operands, ends),
                      paired_groups(step.dual.results, step.dual.tangents, results, {carried}),
                      step.dual.effects});
  });
  if (auto* loop = std::get_if<Scan>(&op)) {
    loop->carried += count_marks(operands, 0, carried);
    loop->scanned += count_marks(operands, carried, ends.back());
  }
  return unpaired_results(
      make_node(op, paired_groups(at.node->operands(), at.tangents, operands, ends)), results,
      carried);
}

}  // namespace

Dual jvp_of_control(const Perturbed& at) {
  const Function* body = loop_body(at.node->op());
  return body != nullptr ? through_loop(*body, at) : through_branches(*at.node->as<If>(), at);
}

}  // namespace plait::transform
