#pragma once

// What the public handles hold, and the ways between them and the graph IR.

#include <plait/graph.hpp>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "ir/node_table.hpp"
#include "rewrite/uses.hpp"

namespace plait::graph {

struct Node::State {
  ir::NodePtr node;
};

struct Function::State {
  ir::Region function;
  std::string name = {};
  /// For a region, the symbols that it may take from outside.
  std::set<sym::Symbol> outer_symbols = {};

  // For `consumers`, which fills them in. `owners` points into the function's list of nodes.
  mutable std::once_flag indexed = {};
  mutable std::unique_ptr<const rewrite::Uses> uses = nullptr;
  mutable ir::NodeTable<const ir::NodePtr*> owners = {};
};

Node handle_of(ir::NodePtr node);
Value handle_of(const ir::Value& value);
std::vector<Value> handles_of(const std::vector<ir::Value>& values);
Function handle_of(ir::Function function);
Function handle_of(ir::Region function, std::string name, std::set<sym::Symbol> outer_symbols);

ir::Value value_of(const Value& handle);
std::vector<ir::Value> values_of(const std::vector<Value>& handles);

std::vector<Size> sizes_of(const std::vector<sym::Expr>& extents);
std::optional<Location> location_of(const Origin& origin);

}  // namespace plait::graph
