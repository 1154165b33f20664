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
  std::vector<Node> instructions;
  for (const ir::NodePtr& node : state_->function->nodes()) {
    if (node->as<ir::Parameter>() == nullptr) instructions.push_back(handle_of(node));
  }
  return instructions;
}

std::vector<Node> Function::consumers(const Value& value) const {
  std::call_once(state_->indexed, [&] {
    for (const ir::NodePtr& node : state_->function->nodes()) {
      for (const ir::Value& result : results_of(node)) state_->consumers[result];
      for (const ir::Value& operand : node->operands()) {
        std::vector<ir::NodePtr>& users = state_->consumers[operand];
        if (users.empty() || users.back() != node) users.push_back(node);
      }
    }
  });
  const auto found = state_->consumers.find(value_of(value));
  if (found == state_->consumers.end()) {
    fail("consumers: this output of {} is not a value of the function", value.producer().op());
  }
  std::vector<Node> users;
  users.reserve(found->second.size());
  for (const ir::NodePtr& node : found->second) users.push_back(handle_of(node));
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
