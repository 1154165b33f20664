#include "graph/passes.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "graph/handles.hpp"
#include "graph/patterns.hpp"
#include "ir/custom.hpp"
#include "optimize/simplify/move_invariants.hpp"
#include "rewrite/rules.hpp"
#include "transform/call_keys.hpp"

namespace plait::graph {
namespace {

/// A rule that merges a chain, link by link, would otherwise take quadratic time.
constexpr std::size_t longest_label = 256;

/// The labels of the matched nodes, and the last location among them. A view that a pattern passes
/// is most often a part of the node before.
Origin origin_of(const rewrite::Match& match) {
  Origin origin = match.root().node->origin();
  const std::vector<ir::NodePtr> nodes = match.nodes();
  std::vector<std::string> labels = {origin.label};
  for (const ir::NodePtr& node : nodes | std::views::reverse) {
    const auto& [label, location, place] = node->origin();
    if (origin.location.file == nullptr) origin.location = location;
    if (label.empty() || is_view(node->op()) || std::ranges::count(labels, label) > 0) continue;
    if (origin.label.size() + label.size() > longest_label) continue;
    labels.push_back(label);
    origin.label = origin.label.empty() ? label : fmt::format("{} + {}", label, origin.label);
  }
  return origin;
}

rewrite::Rule engine_rule(const Rule& rule) {
  if (rule.name.empty() || !rule.replace) fail("a rule needs a name and a replacement");
  const auto replace_all = [replace = rule.replace](const rewrite::Match& match) {
    Match::State state = {match};
    const Replacement replacement = replace(Match(state));
    if (replacement.outputs.empty()) return tensor::Values();
    const ir::OriginScope scope(origin_of(match));
    return state.code.values_for(replacement.outputs);
  };
  return {rule.name, rule.pattern.state().pattern, nullptr, replace_all};
}

Pass pass_of_rules(const std::vector<Rule>& rules, decltype(rewrite::apply_rules)* apply) {
  std::vector<rewrite::Rule> converted;
  std::vector<std::string> names;
  converted.reserve(rules.size());
  names.reserve(rules.size());
  for (const Rule& rule : rules) {
    converted.push_back(engine_rule(rule));
    names.push_back(rule.name);
  }
  const auto run = [=](const ir::Function& f, rewrite::Control& control) {
    return apply(optimize::sink_constants(f), converted, control);
  };
  return make_pass(run, std::move(names));
}

void require_same_signature(const std::string& pass, const ir::Function& before,
                            const ir::Function& after) {
  if (after.parameters() != before.parameters()) {
    fail("the pass \"{}\" must keep the function's parameters", pass);
  }
  if (types_of(after.results()) != types_of(before.results())) {
    fail("the pass \"{}\" must give results of the types {}, not {}", pass,
         bracketed(types_of(before.results())), bracketed(types_of(after.results())));
  }
}

}  // namespace

Pass make_pass(driver::Pass run, std::vector<std::string> rules) {
  return Pass(std::make_shared<const Pass::State>(Pass::State{std::move(run), std::move(rules)}));
}

Model Pass::operator()(const Model& model) const {
  return driver::changed(model, [&](const ir::Function& f) {
    rewrite::Control control;
    return driver::make_model(state_->run(f, control), driver::names_of(model.inputs()),
                              driver::names_of(model.outputs()));
  });
}

Pass apply_rules(const std::vector<Rule>& rules) {
  return pass_of_rules(rules, rewrite::apply_rules);
}
Pass apply_once(const std::vector<Rule>& rules) {
  return pass_of_rules(rules, rewrite::apply_once);
}

Pass apply_function(std::string name, std::function<Function(const Function&)> change) {
  if (name.empty() || !change) fail("a pass needs a name and a function");
  const auto run = [name, change = std::move(change)](const ir::Function& f,
                                                      rewrite::Control& control) {
    if (!control.allows(name) || f.results().empty()) return f;
    ir::Function changed = *change(handle_of(f)).state().function;
    require_same_signature(name, f, changed);
    ir::verify(changed);
    if (changed.results() != f.results()) control.record(name, *f.results().front().node);
    return changed;
  };
  return make_pass(run, {std::move(name)});
}

std::vector<std::string> rule_names(const CompileOptions& options) {
  const std::set<std::string> names = driver::rule_names(options);
  return {names.begin(), names.end()};
}

Optimized optimized(const Model& model, const CompileOptions& options) {
  std::vector<Rewrite> rewrites;
  driver::Options steps = driver::options_of(options);
  steps.control.observer = [&](std::string_view rule, const ir::Node& node) {
    rewrites.push_back({std::string(rule), std::string(ir::plain_name_of(node.op())),
                        node.origin().label, location_of(node.origin())});
  };
  const ir::Function& f = model.state().function();
  Function function = handle_of(
      driver::optimized_graph(transform::draws(f) ? transform::with_keys_parameter(f) : f, steps));
  return {std::move(function), std::move(rewrites)};
}

}  // namespace plait::graph
