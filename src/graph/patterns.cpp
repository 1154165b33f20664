// The public patterns and matches are those of src/rewrite, with handles and tensors for values.

#include "graph/patterns.hpp"

#include "graph/handles.hpp"

namespace plait::graph {
namespace {

Pattern wrapped(rewrite::Pattern pattern) {
  return Pattern(std::make_shared<const Pattern::State>(Pattern::State{std::move(pattern)}));
}

const rewrite::Pattern& inner(const Pattern& pattern) { return pattern.state().pattern; }

std::vector<rewrite::Pattern> inner(const std::vector<Pattern>& patterns) {
  std::vector<rewrite::Pattern> all;
  all.reserve(patterns.size());
  for (const Pattern& pattern : patterns) all.push_back(inner(pattern));
  return all;
}

/// The results of the last of `nodes`, when `given` stand for the values that they take.
std::vector<Tensor> copy_onto(const std::vector<Tensor>& given, const tensor::Values& taken,
                              const std::vector<ir::NodePtr>& nodes, Where where) {
  const auto copy = [&](const tensor::Values& operands) {
    std::unordered_map<ir::Value, ir::Value> copies;
    for (std::size_t i = 0; i < taken.size(); ++i) copies.emplace(taken[i], operands[i]);
    tensor::Values results;
    for (const ir::NodePtr& node : nodes) {
      tensor::Values own = node->operands();
      for (ir::Value& x : own) x = copies.at(x);
      results = results_of(with_operands(node, std::move(own)));
      for (const ir::Value& result : results) copies[{node, result.index}] = result;
    }
    return results;
  };
  return tensor::make_tensors(given, std::vector<tensor::Names>(nodes.back()->types().size()),
                              where, copy);
}

}  // namespace

Pattern Pattern::where(std::function<bool(const Value&)> predicate) const {
  if (!predicate) fail("where: the predicate is empty");
  return wrapped(inner(*this).where(
      [holds = std::move(predicate)](const ir::Value& x) { return holds(handle_of(x)); }));
}

Pattern any() { return wrapped(rewrite::any()); }
Pattern uniform(double value) { return wrapped(rewrite::uniform(value)); }

Pattern op(std::string name, const std::vector<Pattern>& inputs) {
  if (name.empty() || name.front() < 'a' || name.front() > 'z') {
    fail("there is no op \"{}\": Plait's own are in lower case, and custom() matches the others",
         name);
  }
  return wrapped(rewrite::op(std::move(name), inner(inputs)));
}

Pattern custom(std::string name, const std::vector<Pattern>& inputs) {
  return wrapped(rewrite::custom(std::move(name), inner(inputs)));
}

Pattern either(const Pattern& first, const Pattern& second) {
  return wrapped(rewrite::either(inner(first), inner(second)));
}

Pattern viewed(const Pattern& source) { return wrapped(rewrite::viewed(inner(source))); }
Pattern constant(const Pattern& x) { return wrapped(rewrite::constant(inner(x))); }
Pattern single_use(const Pattern& x) { return wrapped(rewrite::single_use(inner(x))); }
Pattern either_order(const Pattern& x) { return wrapped(rewrite::either_order(inner(x))); }

bool Match::contains(const Pattern& part) const { return state_->match.contains(inner(part)); }

Tensor Match::operator[](const Pattern& part) const {
  return state_->code.tensor_for(state_->match[inner(part)]);
}

Value Match::value(const Pattern& part) const { return handle_of(state_->match[inner(part)]); }
Node Match::root() const { return handle_of(state_->match.root().node); }

std::vector<Tensor> Match::inputs() const {
  return state_->code.tensors_for(state_->match.inputs());
}

std::vector<Tensor> Match::replay(const std::vector<Tensor>& inputs, Where where) const {
  const tensor::Values taken = state_->match.inputs();
  if (inputs.size() != taken.size()) {
    tensor::fail_at(where, "replay: the match has {} inputs, but got {}", taken.size(),
                    inputs.size());
  }
  return copy_onto(inputs, taken, state_->match.nodes(), where);
}

Tensor Match::view(const Pattern& part, const Tensor& source, Where where) const {
  const std::vector<ir::NodePtr> views = state_->match.views(inner(part));
  if (views.empty()) return source;
  return copy_onto({source}, views.front()->operands(), views, where).front();
}

}  // namespace plait::graph
