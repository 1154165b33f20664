#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "base/location.hpp"
#include "ir/op.hpp"
#include "ir/types/check.hpp"

namespace plait::ir {

class Node;
using NodePtr = std::shared_ptr<const Node>;

/// One result of a node.
struct Value {
  NodePtr node;
  int index = 0;

  [[nodiscard]] const Type& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] int rank() const { return type().rank(); }
  /// The producer's attributes if its op is a `T`, and otherwise null.
  template <class T>
  [[nodiscard]] const T* as() const;
  /// An operand of the producer.
  [[nodiscard]] const Value& operand(std::size_t position) const;

  bool operator==(const Value&) const = default;
};

/// An op applied to operands. Immutable, so a graph is safe to share between threads.
class Node {
 public:
  /// Applies the op's type rule. Throws `Error` if the operands cannot fit it.
  Node(Op op, std::vector<Value> operands, Origin origin);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] const Op& op() const { return op_; }
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&op_);
  }
  [[nodiscard]] const std::vector<Value>& operands() const { return operands_; }
  [[nodiscard]] const std::vector<Type>& types() const { return types_; }
  /// What the type rule needs of the symbols and could not prove.
  [[nodiscard]] const std::vector<Check>& checks() const { return checks_; }
  [[nodiscard]] const Origin& origin() const { return origin_; }
  /// Rises in order of creation.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  static std::uint64_t next_serial();

 private:
  Op op_;
  std::vector<Value> operands_;
  std::vector<Type> types_;
  std::vector<Check> checks_;
  Origin origin_;
  std::uint64_t serial_ = next_serial();
};

inline const Type& Value::type() const { return node->types()[index]; }
template <class T>
const T* Value::as() const {
  return node->as<T>();
}
inline const Value& Value::operand(std::size_t position) const {
  return node->operands().at(position);
}

/// While it lives, the nodes that this thread makes come from `origin`.
class OriginScope {
 public:
  explicit OriginScope(Origin origin);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

  static const Origin& current();

 private:
  Origin outer_;
};

/// A new node, from the current origin. `make` gives its first result.
NodePtr make_node(Op op, std::vector<Value> operands);
Value make(Op op, std::vector<Value> operands = {});

/// `node` with other operands and its own origin; `node` itself if they are the same.
NodePtr with_operands(const NodePtr& node, std::vector<Value> operands);

std::vector<Value> results_of(const NodePtr& node);
std::vector<Type> types_of(const std::vector<Value>& values);

/// The symbols in the node's attributes and result types.
std::set<Symbol> symbols_of(const Node& node);

}  // namespace plait::ir

template <>
struct std::hash<plait::ir::Value> {
  std::size_t operator()(const plait::ir::Value& value) const noexcept {
    return plait::mix_hash(std::hash<plait::ir::NodePtr>{}(value.node), value.index);
  }
};
