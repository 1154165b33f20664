#include "transform/head/fuse_head_losses.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/flow.hpp"
#include "transform/head/class_tiles.hpp"
#include "transform/head/find_head.hpp"
#include "transform/head/row_bands.hpp"

namespace plait::transform {
namespace {

using namespace ir;

constexpr std::string_view fusing_rule = "fuse_head_loss";

/// Takes a head's operands, and gives what `losses_in_tiles` does.
constexpr const char* head_losses_kind = "head_losses";
/// Takes those and a cotangent, and gives what `gradients_in_bands` does.
constexpr const char* head_gradients_kind = "head_gradients";

bool has_kind(const Node& node, std::string_view kind) {
  return node.as<Composite>() != nullptr && node.as<Composite>()->kind == kind;
}

/// The values of `f` that a derivative with respect to `inputs` may reach.
std::unordered_set<Value> varying_values(const Function& f, const Values& inputs) {
  std::unordered_set<Value> varying;
  const auto add = [&](const Value& x) {
    if (is_float(x.dtype())) varying.insert(x);
  };
  const auto varies = [&](const Value& x) { return varying.contains(x); };
  std::ranges::for_each(inputs, add);
  for (const NodePtr& node : f.nodes()) {
    if (!has_kind(*node, "detach") && std::ranges::any_of(node->operands(), varies)) {
      std::ranges::for_each(results_of(node), add);
    }
  }
  return varying;
}

/// The cotangents of the operands of a head that is not trained, from the `slopes` of its losses.
Values cotangents_by_slopes(const Head& head, const Values& slopes, const Value& cotangent) {
  Values zero_cotangents;
  for (const Value& x : head.operands()) zero_cotangents.push_back(zeros(x.type()));
  Head cotangents = head.with_operands(zero_cotangents);
  auto slope = slopes.begin();
  for (HeadTerm& term : cotangents.terms) {
    if (!term.rows_vary) continue;
    const Value change = broadcast_to(unsqueeze(cotangent, {1}), slope->shape());
    term.rows = cast(guarded_mul(change, *slope++), term.rows->dtype());
  }
  return cotangents.operands();
}

Values cotangents_by_bands(const Head& head, const Value& cotangent) {
  const auto body = [&](const Values& given) {
    return gradients_in_bands(head.with_operands(given), given.back());
  };
  return rest_of(composite(head_gradients_kind, joined(head.operands(), {cotangent}), body),
                 head.formula->results().size());
}

/// The results of `losses_in_tiles`, from a node that has a rule for the derivative of the losses.
Values losses_with_rule(const Head& head) {
  const bool is_trained = std::ranges::any_of(head.terms, &HeadTerm::is_trained);
  Head forward = head;
  for (HeadTerm& term : forward.terms) term.rows_vary = term.rows_vary && !is_trained;
  const Values operands = head.operands();
  const Region body = trace_region(types_of(operands), [&](const Values& given) {
    return losses_in_tiles(forward.with_operands(given));
  });
  const std::vector<Type> types = types_of(body->results());
  const auto rule = [&](const Values& given) {
    const Head own = head.with_operands(given);
    const Values results = first_of(rest_of(given, operands.size()), types.size());
    const Value& cotangent = given[operands.size() + types.size()];
    if (is_trained) return cotangents_by_bands(own, cotangent);
    return cotangents_by_slopes(own, rest_of(results, head.formula->results().size()), cotangent);
  };
  const Composite op = {
      .kind = head_losses_kind,
      .body = body,
      .vjp = trace_region(joined(types_of(operands), joined(types, types)), rule)};
  return results_of(make_node(op, operands));
}

Function with_head_fused(const Function& f, const FoundHead& found) {
  const OriginScope scope(found.origin);
  const auto varies = [](const HeadTerm& term) { return term.rows_vary || term.is_trained(); };
  const Values fused = std::ranges::any_of(found.head.terms, varies) ? losses_with_rule(found.head)
                                                                     : losses_in_tiles(found.head);
  return rewrite::rebuild(f, [&](const NodePtr& node, const Node& original) -> Values {
    const auto reader = std::ranges::find(found.readers, &original, &NodePtr::get);
    if (reader == found.readers.end()) return results_of(node);
    const Type& type = node->types().front();
    return {cast(reshape(fused[reader - found.readers.begin()], type.shape), type.dtype)};
  });
}

/// The node that computes the gradients of the head of `losses`, unless it waits for those.
NodePtr independent_gradients(const Function& f, const NodePtr& losses) {
  const Values& operands = losses->operands();
  const auto found = std::ranges::find_if(f.nodes(), [&](const NodePtr& node) {
    return has_kind(*node, head_gradients_kind) && node->operands().size() == operands.size() + 1 &&
           first_of(node->operands(), operands.size()) == operands;
  });
  if (found == f.nodes().end()) return nullptr;
  const Reach reach = reach_of(f, results_of(losses));
  const bool waits = reach.values.contains({*found, 0}) || reach.ragged.contains(found->get());
  return waits ? nullptr : *found;
}

Function with_heads_fused(const Function& f, const Values& inputs, rewrite::Control& control) {
  for (const NodePtr& node : f.nodes()) {
    if (!is_large_loss(*node) || !control.allows(fusing_rule)) continue;
    const std::optional<FoundHead> found = find_head(f, node, varying_values(f, inputs));
    if (!found) continue;
    control.record(fusing_rule, *node);
    // One at a time, since one head's operands may follow from another's loss.
    return with_heads_fused(with_head_fused(f, *found), inputs, control);
  }
  return f;
}

}  // namespace

bool has_large_loss(const Function& f) { return any_node(f, is_large_loss); }

Function fuse_head_losses(const Function& f, rewrite::Control& control) {
  control.introduce(fusing_rule);
  return rewrite::in_every_region(
      f, [&](const Function& region) { return with_heads_fused(region, {}, control); });
}

Function fuse_head_losses(const Function& f, const Values& inputs) {
  rewrite::Control control;
  return with_heads_fused(f, inputs, control);
}

Function settle_head_losses(Function f) {
  const auto is_losses = [](const NodePtr& node) { return has_kind(*node, head_losses_kind); };
  const auto is_fused = [&](const NodePtr& node) {
    return is_losses(node) || has_kind(*node, head_gradients_kind);
  };
  if (std::ranges::none_of(f.nodes(), is_fused)) return f;
  // One at a time, since two heads' cotangents may each depend on the other's losses.
  while (true) {
    const auto next = std::ranges::find_if(f.nodes(), is_losses);
    if (next == f.nodes().end()) break;
    const NodePtr gradients = independent_gradients(f, *next);
    f = rewrite::rebuild(f, [&](const NodePtr& node, const Node& original) {
      if (&original != next->get()) return results_of(node);
      return gradients ? first_of(results_of(gradients), node->types().size())
                       : inline_call(*node->as<Composite>()->body, node->operands());
    });
  }
  return rewrite::rebuild(f, [&](const NodePtr& node, const Node& /*original*/) {
    return is_fused(node) ? inline_call(*node->as<Composite>()->body, node->operands())
                          : results_of(node);
  });
}

}  // namespace plait::transform
