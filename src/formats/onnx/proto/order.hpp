#pragma once

// How the names of a graph, and of the graphs in it, refer to each other.

#include <string_view>
#include <vector>

#include "formats/onnx/proto/proto.hpp"

namespace plait::onnx {

/// The nodes, each after those that it or its subgraphs read from, and otherwise as in the file.
/// Throws `Error` if the nodes form a cycle, or a name is defined twice; or not at all, unless the
/// graph `is_nested` and so may have it from outside.
std::vector<const NodeProto*> dependency_order(const GraphProto& graph, bool is_nested = false);

/// Some tools store an initializer again without removing the old one, and list it again among the
/// inputs. The last counts, as in ONNX Runtime, which takes Constant nodes for further
/// initializers. One of another type stays, to be refused.
void drop_repeated_initializers(GraphProto& graph);

/// The inputs that have initializers, or those that have none.
std::vector<const ValueInfoProto*> inputs_of(const GraphProto& graph, bool with_initializers);

/// The node's inputs, and then the names that its subgraphs take from around it.
std::vector<std::string_view> names_read_by(const NodeProto& node);

/// Those of its inputs, its initializers and its nodes' outputs.
std::vector<std::string_view> names_defined_by(const GraphProto& graph);

/// `graph`, and then the graphs in it, at any depth.
std::vector<const GraphProto*> graphs_within(const GraphProto& graph);

}  // namespace plait::onnx
