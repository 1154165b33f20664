// The transposes of branches and scans whose results are all linear, as `split` leaves them.

#include "ir/control/control.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Tangents transpose_branches(const If& op, const Node& node, const Mask& is_linear,
                            const Tangents& cotangents) {
  const Mask linear = rest_of(is_linear, 1);
  struct Turned {
    Values parameters;
    Values inputs;
    Tangents found;
  };
  const auto turn = [&](const Function& branch) {
    const Tangents seeds = stand_ins(cotangents);
    const Values inputs = marked(branch.parameters(), linear);
    return Turned{joined(marked(branch.parameters(), inverted(linear)), present(seeds)), inputs,
                  transpose(branch.results(), inputs, seeds)};
  };
  const Turned yes = turn(*op.then_branch);
  const Turned no = turn(*op.else_branch);
  Mask reached = presence(yes.found);
  add_marks(reached, presence(no.found), reached.size());
  if (!has_mark(reached)) return Tangents(is_linear.size());

  const auto close = [&](const Turned& turned, const Function& branch) {
    return region_of({turned.parameters,
                      with_zeros(marked(turned.found, reached), marked(turned.inputs, reached)),
                      branch.effects()});
  };
  const If back = {close(yes, *op.then_branch), close(no, *op.else_branch),
                   types_of(marked(yes.inputs, reached))};
  const Values operands = joined(marked(node.operands(), inverted(is_linear)), present(cotangents));
  return scattered(is_linear, scattered(reached, results_of(make_node(back, operands))));
}

/// The scan runs the other way. It carries the cotangents of the carried values and a running sum
/// for each captured one, and stacks those of the scanned ones.
Tangents transpose_scan(const Scan& op, const Node& node, Mask linear, const Tangents& cotangents) {
  const Function& body = *op.body;
  const Values& operands = node.operands();
  const int captured = first_captured(op);
  std::fill_n(linear.begin(), op.carried, true);
  const Mask primal = inverted(linear);
  const Mask is_seeded = joined(Mask(op.carried, true), presence(rest_of(cotangents, op.carried)));
  const Values seeds = parameters_for(marked(body.results(), is_seeded));
  Tangents found = scattered(linear, transpose(body.results(), marked(body.parameters(), linear),
                                               scattered(is_seeded, seeds)));

  const Mask reached = presence(found);
  const Values summed = marked(operands, reached, captured, operands.size());
  const Values sums = parameters_for(summed);
  Values results = with_zeros(first_of(found, op.carried), body.parameters());
  AxisList places = axis_range(0, op.carried);
  const Values terms = present(rest_of(found, captured));
  for (std::size_t i = 0; i < sums.size(); ++i) results.push_back(sums[i] + terms[i]);
  const int carried = static_cast<int>(results.size());
  for (const Value& x : present(pick(found, axis_range(op.carried, captured)))) {
    // The terms of a sum have one cotangent, and so one stack.
    const auto stacked = std::find(results.begin() + carried, results.end(), x);
    places.push_back(static_cast<int>(stacked - results.begin()));
    if (stacked == results.end()) results.push_back(x);
  }
  if (results.empty()) return found;

  const auto arranged = [&](const Values& all, const Values& of_results, const Values& running) {
    return joined(joined(first_of(of_results, op.carried), running),
                  joined(rest_of(of_results, op.carried), marked(all, primal)));
  };
  const Scan back = {
      .body = region_of({arranged(body.parameters(), seeds, sums), results, body.effects()}),
      .carried = carried,
      .scanned =
          static_cast<int>(seeds.size()) - op.carried + count_marks(primal, op.carried, captured),
      .length = op.length,
      .reverse = !op.reverse};
  const Values incoming = joined(with_zeros(first_of(cotangents, op.carried), operands),
                                 present(rest_of(cotangents, op.carried)));
  const NodePtr turned =
      make_node(back, arranged(operands, incoming, with_zeros(Tangents(summed.size()), summed)));
  return scattered(joined(Mask(op.carried, true), rest_of(reached, op.carried)),
                   pick(results_of(turned), joined(places, axis_range(op.carried, carried))));
}

}  // namespace

Tangents transpose_control(const Node& node, const Mask& is_linear, const Tangents& cotangents) {
  if (const auto* op = node.as<If>()) return transpose_branches(*op, node, is_linear, cotangents);
  return transpose_scan(*node.as<Scan>(), node, is_linear, cotangents);
}

}  // namespace plait::transform
