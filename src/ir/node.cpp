#include "ir/node.hpp"

#include <atomic>
#include <utility>

#include "ir/types/type_rules.hpp"

namespace plait::ir {
namespace {

Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

}  // namespace

Node::Node(Op op, std::vector<Value> operands, Origin origin)
    : op_(std::move(op)), operands_(std::move(operands)), origin_(std::move(origin)) {
  Inferred inferred = infer(op_, operands_, origin_);
  types_ = std::move(inferred.types);
  checks_ = std::move(inferred.checks);
}

Node::~Node() {
  // The outermost destructor on a thread releases the operands of all the nodes that die with it,
  // one at a time, so that freeing a long chain does not recurse.
  thread_local std::vector<NodePtr>* pending = nullptr;
  std::vector<NodePtr> own;
  const bool outermost = pending == nullptr;
  if (outermost) pending = &own;
  for (Value& operand : operands_) pending->push_back(std::move(operand.node));
  if (!outermost) return;
  while (!own.empty()) {
    const NodePtr released = std::move(own.back());
    own.pop_back();
  }
  pending = nullptr;
}

std::uint64_t Node::next_serial() {
  static std::atomic<std::uint64_t> next = 0;
  return next.fetch_add(1, std::memory_order_relaxed);
}

OriginScope::OriginScope(Origin origin)
    : outer_(std::exchange(current_origin(), std::move(origin))) {}

OriginScope::~OriginScope() { current_origin() = std::move(outer_); }

const Origin& OriginScope::current() { return current_origin(); }

NodePtr make_node(Op op, std::vector<Value> operands) {
  return std::make_shared<const Node>(std::move(op), std::move(operands), current_origin());
}

Value make(Op op, std::vector<Value> operands) {
  return {make_node(std::move(op), std::move(operands)), 0};
}

NodePtr with_operands(const NodePtr& node, std::vector<Value> operands) {
  if (operands == node->operands()) return node;
  return std::make_shared<const Node>(node->op(), std::move(operands), node->origin());
}

std::vector<Value> results_of(const NodePtr& node) {
  std::vector<Value> results;
  results.reserve(node->types().size());
  for (int index = 0; index < std::ssize(node->types()); ++index) results.push_back({node, index});
  return results;
}

std::vector<Type> types_of(const std::vector<Value>& values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

std::set<Symbol> symbols_of(const Node& node) {
  std::set<Symbol> symbols;
  collect_symbols(node.op(), symbols);
  for (const Type& type : node.types()) {
    for (const Expr& extent : type.shape) collect_symbols(extent, symbols);
  }
  return symbols;
}

}  // namespace plait::ir
