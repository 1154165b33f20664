#include <plait/graph.hpp>

#include "graph/attributes.hpp"
#include "graph/handles.hpp"
#include "ir/compute_type.hpp"
#include "ir/control/control.hpp"
#include "ir/custom.hpp"
#include "tensor/make.hpp"

namespace plait::graph {

std::string Node::op() const { return std::string(ir::plain_name_of(state_->node->op())); }
bool Node::is_custom() const { return ir::is_custom(state_->node->op()); }
std::vector<Value> Node::inputs() const { return handles_of(state_->node->operands()); }
std::vector<Value> Node::outputs() const { return handles_of(results_of(state_->node)); }
Attributes Node::attributes() const { return attributes_of(state_->node->op()); }

std::string Node::label() const { return state_->node->origin().label; }
std::optional<Location> Node::location() const { return location_of(state_->node->origin()); }
Size Node::operation_count() const { return tensor::to_size(ir::operation_count(*state_->node)); }

std::vector<Function> Node::regions() const {
  std::vector<Function> functions;
  for (const auto& [name, region] : regions_of(state_->node->op())) {
    functions.push_back(handle_of(region, std::string(name), free_symbols(*region)));
  }
  return functions;
}

std::vector<Phi> Node::phis() const {
  const ir::NodePtr& node = state_->node;
  const int count = carried_count(node->op());
  std::vector<Phi> carried;
  carried.reserve(count);
  for (int i = 0; i < count; ++i) {
    const ir::Region body = regions_of(node->op()).front().second;
    carried.push_back({handle_of(node->operands()[i]), handle_of(body->parameters()[i]),
                       handle_of(body->results()[i]), Value(*this, i)});
  }
  return carried;
}

std::optional<Window> Node::window() const {
  if (state_->node->as<ir::Conv>() == nullptr && state_->node->as<ir::Pool>() == nullptr) {
    return std::nullopt;
  }
  const std::vector<Size> input = sizes_of(state_->node->operands().front().shape());
  const Attributes all = attributes();
  const auto list = [&](const char* name) { return all.get<std::vector<Size>>(name); };
  return Window{{input.begin() + 1, input.end() - 1},
                list("kernel"),
                list("stride"),
                list("padding"),
                list("padding_after"),
                list("dilation")};
}

std::optional<DType> Node::fixed_compute_type() const {
  return ir::fixed_compute_type(state_->node->op());
}

std::optional<DType> Node::effective_compute_type() const {
  return ir::effective_compute_type(*state_->node);
}

std::optional<DType> Node::uniform_compute_type() const {
  return ir::uniform_compute_type(*state_->node);
}

Node Node::with_inputs(const std::vector<Value>& inputs) const {
  return handle_of(with_operands(state_->node, values_of(inputs)));
}

Node Node::with_compute_type(std::optional<DType> dtype) const {
  return handle_of(ir::with_compute_type(state_->node, dtype));
}

std::vector<Tensor> Node::apply(const std::vector<Tensor>& inputs, Where where) const {
  const ir::Node& node = *state_->node;
  if (node.as<ir::Parameter>() != nullptr || !symbols_bound_by(node).empty()) {
    tensor::fail_at(where, "apply: {} is a parameter or binds a symbol, so it cannot be copied",
                    op());
  }
  // Rejects the symbols of a graph outside a rule or a trace, where nothing would bind them.
  std::set<sym::Symbol> symbols;
  collect_symbols(node.op(), symbols);
  for (const sym::Symbol& symbol : symbols) tensor::to_expr(tensor::to_size(symbol));
  const auto copy = [&](const tensor::Values& operands) {
    return results_of(make_node(node.op(), operands));
  };
  return tensor::make_tensors(inputs, std::vector<tensor::Names>(node.types().size()), where, copy);
}

bool Node::operator==(const Node& other) const { return state_->node == other.state_->node; }
std::size_t Node::hash() const { return std::hash<ir::NodePtr>{}(state_->node); }

Value::Value(Node producer, int index) : producer_(std::move(producer)), index_(index) {
  if (index < 0 || index >= std::ssize(producer_.state().node->types())) {
    fail("{} has no output {}", producer_.op(), index);
  }
}

Type Value::type() const {
  const ir::Type& type = producer_.state().node->types()[index_];
  const std::vector<Size> extents = sizes_of(type.shape);
  return {type.dtype, std::vector<Dim>(extents.begin(), extents.end())};
}

std::string to_string(const Type& type) {
  return std::string(to_string(type.dtype)) + to_string(type.shape);
}

}  // namespace plait::graph
