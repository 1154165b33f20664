#pragma once

// Ops that are not in the importer's table: those that the user defines, and opaque ones.

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "formats/onnx/call.hpp"
#include "formats/onnx/proto/source.hpp"
#include "formats/onnx/shapes/inputs.hpp"
#include "ir/custom.hpp"

namespace plait::onnx {

/// The tensors of a graph whose element types and ranks the file states.
using Declarations = std::unordered_map<std::string_view, const ValueInfoProto*>;
Declarations declarations_of(const GraphProto& graph);

/// The last that is for the node's op, or null.
const ir::Definition* find_definition(const ir::Definitions& definitions, const NodeProto& node);

/// Throws an `Error` that lists the ops, of `graph` and of the graphs in it, that are not known and
/// cannot be opaque.
void refuse_unsupported_ops(const GraphProto& graph, const ir::Definitions& definitions);

/// The domain and the name of each op of a model that becomes an opaque node.
std::set<std::pair<std::string, std::string>> opaque_ops(const Source& source);

// An input that is left out before one that is given becomes an empty f32 list.

Values build_defined(const ir::Definition& definition, const NodeProto& node, Call& call,
                     Storage& storage);
/// A node of the declared types. It binds a symbol for each extent that is not among `extents`.
Values build_opaque(const NodeProto& node, Call& call, const Declarations& declarations,
                    const NamedExtents& extents, Storage& storage);

}  // namespace plait::onnx
