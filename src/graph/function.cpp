#include <plait/graph.hpp>

#include "driver/model.hpp"
#include "graph/handles.hpp"
#include "graph/symbol_inputs.hpp"
#include "ir/build.hpp"
#include "tensor/make.hpp"

namespace plait::graph {

Function::Function(const Model& model) : Function(handle_of(model.state().function())) {}

std::string Function::name() const { return state_->name; }
std::vector<Value> Function::parameters() const {
  return handles_of(state_->function->parameters());
}
std::vector<Value> Function::results() const { return handles_of(state_->function->results()); }

std::vector<Node> Function::nodes() const {
  // The handles share one block: an allocation for each would cost more than ordering the graph.
  const std::vector<ir::NodePtr>& all = state_->function->nodes();
  const auto states = std::make_shared<std::vector<Node::State>>();
  states->reserve(all.size());
  for (const ir::NodePtr& node : all) {
    if (node->as<ir::Parameter>() == nullptr) states->push_back({node});
  }
  std::vector<Node> instructions;
  instructions.reserve(states->size());
  for (const Node::State& one : *states) {
    instructions.emplace_back(std::shared_ptr<const Node::State>(states, &one));
  }
  return instructions;
}

std::vector<Node> Function::consumers(const Value& value) const {
  std::call_once(state_->indexed, [&] {
    state_->uses = std::make_unique<const rewrite::Uses>(*state_->function);
    for (const ir::NodePtr& node : state_->function->nodes()) state_->owners[*node] = &node;
  });
  const ir::NodeTable<const ir::NodePtr*>& owners = state_->owners;
  const ir::Value x = value_of(value);
  if (owners[*x.node] == nullptr) {
    fail("consumers: this output of {} is not a value of the function", value.producer().op());
  }
  std::vector<Node> users;
  for (const rewrite::Use& use : state_->uses->of(x)) {
    const bool is_repeated = !users.empty() && users.back().state().node.get() == use.consumer;
    if (use.consumer != nullptr && !is_repeated) users.push_back(handle_of(*owners[*use.consumer]));
  }
  return users;
}

std::vector<std::string> Function::symbols() const {
  std::set<std::string> names;
  for (const sym::Symbol& symbol : free_symbols(without_symbol_inputs(*state_->function))) {
    names.insert(symbol.name());
  }
  return {names.begin(), names.end()};
}

Size Function::operation_count() const {
  return tensor::to_size(ir::operation_count(*state_->function));
}

Function Function::with_results(const std::vector<Value>& results) const {
  const ir::Function& old = *state_->function;
  return handle_of(
      std::make_shared<const ir::Function>(old.parameters(), values_of(results), old.effects()),
      state_->name, state_->outer_symbols);
}

void verify(const Function& function) {
  const ir::Function& f = *function.state().function;
  const std::set<sym::Symbol>& outer = function.state().outer_symbols;
  // One more parameter binds what the functions around a region would.
  const ir::Value surroundings = ir::parameter("", {DType::f32, {outer.begin(), outer.end()}});
  ir::verify({ir::joined(f.parameters(), {surroundings}), f.results(), f.effects()});
}

Model to_model(const Function& function) {
  const ir::Function& f = *function.state().function;
  driver::PortNames inputs;
  driver::PortNames outputs(f.results().size());
  inputs.reserve(f.parameters().size());
  for (const ir::Value& x : f.parameters()) {
    const std::string& label = x.node->origin().label;
    const bool is_region = !function.state().name.empty();
    inputs.push_back({is_region || label.empty() ? fmt::format("input{}", inputs.size()) : label});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].name = fmt::format("output{}", i);
  verify(function);
  return model_with_symbol_inputs(f, inputs, outputs);
}

std::string to_string(const Function& function) { return to_string(*function.state().function); }

}  // namespace plait::graph
