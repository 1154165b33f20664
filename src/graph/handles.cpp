#include "graph/handles.hpp"

#include "tensor/make.hpp"

namespace plait::graph {

Node handle_of(ir::NodePtr node) {
  return Node(std::make_shared<const Node::State>(Node::State{std::move(node)}));
}

Value handle_of(const ir::Value& value) { return {handle_of(value.node), value.index}; }

std::vector<Value> handles_of(const std::vector<ir::Value>& values) {
  std::vector<Value> handles;
  handles.reserve(values.size());
  for (const ir::Value& value : values) handles.push_back(handle_of(value));
  return handles;
}

Function handle_of(ir::Function function) {
  return handle_of(std::make_shared<const ir::Function>(std::move(function)), "", {});
}

Function handle_of(ir::Region function, std::string name, std::set<sym::Symbol> outer_symbols) {
  auto state = std::make_shared<Function::State>();
  state->function = std::move(function);
  state->name = std::move(name);
  state->outer_symbols = std::move(outer_symbols);
  return Function(std::move(state));
}

ir::Value value_of(const Value& handle) { return {handle.producer().state().node, handle.index()}; }

std::vector<ir::Value> values_of(const std::vector<Value>& handles) {
  std::vector<ir::Value> values;
  values.reserve(handles.size());
  for (const Value& handle : handles) values.push_back(value_of(handle));
  return values;
}

std::vector<Size> sizes_of(const std::vector<sym::Expr>& extents) {
  std::vector<Size> sizes;
  sizes.reserve(extents.size());
  for (const sym::Expr& extent : extents) sizes.push_back(tensor::to_size(extent));
  return sizes;
}

std::optional<Location> location_of(const Origin& origin) {
  if (origin.location.file == nullptr) return std::nullopt;
  return Location{origin.location.file, origin.location.line};
}

}  // namespace plait::graph
