#include "formats/onnx/proto/proto.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/proto/foreign_file.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {
namespace {

using wire::delimited, wire::fixed32, wire::fixed64, wire::varint;

/// A repeated field comes packed or one value at a time.
void append_integers(const wire::Field& field, std::vector<std::int64_t>& integers) {
  if (field.is_varint()) integers.push_back(field.integer);
  for (std::string_view packed = field.bytes; !packed.empty();) {
    integers.push_back(static_cast<std::int64_t>(wire::take_varint(packed)));
  }
}

void append_floats(std::string_view packed, std::vector<float>& floats) {
  while (!packed.empty()) floats.push_back(wire::take_float(packed));
}

float read_float(std::string_view bytes) { return wire::take_float(bytes); }

std::string_view read_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

std::pair<std::string_view, std::string_view> read_key_and_value(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> entry;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): entry.first = field.bytes; break;
      case delimited(2): entry.second = field.bytes; break;
      default: break;
    }
  }
  return entry;
}

TensorProto read_tensor(std::string_view bytes) {
  TensorProto tensor{.encoded = bytes};
  std::string_view raw_data;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case varint(1):
      case delimited(1): append_integers(field, tensor.dims); break;
      case varint(2): tensor.data_type = field.integer; break;
      case fixed32(4):
      case fixed64(10):
      case delimited(4):
      case delimited(10): tensor.pieces.push_back(field.bytes); break;
      case varint(5):
      case varint(7):
      case varint(11):
      case delimited(5):
      case delimited(7):
      case delimited(11): append_integers(field, tensor.integers); break;
      case delimited(8): tensor.name = field.bytes; break;
      case delimited(9): raw_data = field.bytes; break;
      case delimited(13): tensor.external_data.insert(read_key_and_value(field.bytes)); break;
      case varint(14): tensor.is_external = field.integer == 1; break;
      default: break;
    }
  }
  if (!raw_data.empty()) {
    tensor.pieces = {raw_data};
    tensor.integers.clear();
  }
  return tensor;
}

SparseTensorProto read_sparse_tensor(std::string_view bytes) {
  SparseTensorProto tensor;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): tensor.values = read_tensor(field.bytes); break;
      case delimited(2): tensor.indices = read_tensor(field.bytes); break;
      case varint(3):
      case delimited(3): append_integers(field, tensor.dims); break;
      default: break;
    }
  }
  return tensor;
}

AttributeProto::Kind attribute_kind(std::int64_t number) {
  using enum AttributeProto::Kind;
  for (const AttributeProto::Kind kind :
       {real, integer, text, tensor, graph, reals, integers, texts, sparse_tensor}) {
    if (number == static_cast<std::int64_t>(kind)) return kind;
  }
  return other;
}

void read_graph(std::string_view bytes, GraphProto& graph, int depth);

std::shared_ptr<const GraphProto> read_subgraph(std::string_view bytes, int depth) {
  if (depth > deepest_nesting) fail("its graphs are nested more than {} deep", deepest_nesting);
  const auto graph = std::make_shared<GraphProto>();
  read_graph(bytes, *graph, depth);
  drop_repeated_initializers(*graph);
  return graph;
}

AttributeProto read_attribute(std::string_view bytes, int depth) {
  AttributeProto attribute;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): attribute.name = field.bytes; break;
      case fixed32(2): attribute.real = read_float(field.bytes); break;
      case varint(3): attribute.integer = field.integer; break;
      case delimited(4): attribute.text = field.bytes; break;
      case delimited(5): attribute.tensor = read_tensor(field.bytes); break;
      case delimited(6): attribute.graph = read_subgraph(field.bytes, depth + 1); break;
      case fixed32(7):
      case delimited(7): append_floats(field.bytes, attribute.reals); break;
      case varint(8):
      case delimited(8): append_integers(field, attribute.integers); break;
      case delimited(9): attribute.texts.push_back(field.bytes); break;
      case varint(20): attribute.kind = attribute_kind(field.integer); break;
      case delimited(21): attribute.reference = field.bytes; break;
      case delimited(22):
        attribute.sparse_tensor =
            std::make_shared<SparseTensorProto>(read_sparse_tensor(field.bytes));
        break;
      default: break;
    }
  }
  using Kind = AttributeProto::Kind;
  if (attribute.kind != Kind::graph) attribute.graph = nullptr;
  const bool is_hollow = (attribute.kind == Kind::graph && !attribute.graph) ||
                         (attribute.kind == Kind::sparse_tensor && !attribute.sparse_tensor);
  if (is_hollow) attribute.kind = Kind::other;
  return attribute;
}

NodeProto read_node(std::string_view bytes, int depth) {
  NodeProto node;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): node.inputs.push_back(field.bytes); break;
      case delimited(2): node.outputs.push_back(field.bytes); break;
      case delimited(3): node.name = field.bytes; break;
      case delimited(4): node.op_type = field.bytes; break;
      case delimited(5): node.attributes.push_back(read_attribute(field.bytes, depth)); break;
      case delimited(7): node.domain = read_domain(field.bytes); break;
      case delimited(8): node.overload = field.bytes; break;
      default: break;
    }
  }
  return node;
}

Dimension read_dimension(std::string_view bytes) {
  Dimension dimension;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case varint(1): dimension.value = field.integer; break;
      case delimited(2): dimension.name = field.bytes; break;
      default: break;
    }
  }
  return dimension;
}

std::vector<Dimension> read_shape(std::string_view bytes) {
  std::vector<Dimension> shape;
  for (const wire::Field& field : wire::Fields(bytes)) {
    if (field.key == delimited(1)) shape.push_back(read_dimension(field.bytes));
  }
  return shape;
}

void read_type(std::string_view bytes, ValueInfoProto& info) {
  const std::optional<std::string_view> tensor = wire::find_bytes(bytes, 1);
  info.is_tensor = tensor.has_value();
  if (!tensor) return;
  for (const wire::Field& field : wire::Fields(*tensor)) {
    switch (field.key) {
      case varint(1): info.data_type = field.integer; break;
      case delimited(2): info.shape = read_shape(field.bytes); break;
      default: break;
    }
  }
}

ValueInfoProto read_value_info(std::string_view bytes) {
  ValueInfoProto info;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): info.name = field.bytes; break;
      case delimited(2): read_type(field.bytes, info); break;
      default: break;
    }
  }
  return info;
}

/// Adds to `graph`: protobuf merges a message that comes in several parts.
void read_graph(std::string_view bytes, GraphProto& graph, int depth) {
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): graph.nodes.push_back(read_node(field.bytes, depth)); break;
      case delimited(5): graph.initializers.push_back(read_tensor(field.bytes)); break;
      case delimited(11): graph.inputs.push_back(read_value_info(field.bytes)); break;
      case delimited(12): graph.outputs.push_back(read_value_info(field.bytes)); break;
      case delimited(13): graph.value_info.push_back(read_value_info(field.bytes)); break;
      case delimited(15):
        graph.sparse_initializers.push_back(read_sparse_tensor(field.bytes));
        break;
      default: break;
    }
  }
}

/// Of several versions of one domain, the highest counts.
void read_opset(std::string_view bytes, Opsets& opsets) {
  std::pair<std::string_view, std::int64_t> opset;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): opset.first = read_domain(field.bytes); break;
      case varint(2): opset.second = field.integer; break;
      default: break;
    }
  }
  std::int64_t& version = opsets.insert(opset).first->second;
  version = std::max(version, opset.second);
}

FunctionProto read_function(std::string_view bytes) {
  FunctionProto function;
  GraphProto& body = function.body;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case delimited(1): function.name = field.bytes; break;
      case delimited(4): body.inputs.push_back({field.bytes}); break;
      case delimited(5): body.outputs.push_back({field.bytes}); break;
      case delimited(7): body.nodes.push_back(read_node(field.bytes, 0)); break;
      case delimited(9): read_opset(field.bytes, function.opsets); break;
      case delimited(10): function.domain = read_domain(field.bytes); break;
      case delimited(11): function.defaults.push_back(read_attribute(field.bytes, 0)); break;
      case delimited(12): body.value_info.push_back(read_value_info(field.bytes)); break;
      case delimited(13): function.overload = field.bytes; break;
      default: break;
    }
  }
  return function;
}

ModelProto read_model(std::string_view bytes) {
  ModelProto model;
  bool has_graph = false;
  for (const wire::Field& field : wire::Fields(bytes)) {
    switch (field.key) {
      case varint(1): model.ir_version = field.integer; break;
      case delimited(7):
        read_graph(field.bytes, model.graph, 0);
        has_graph = true;
        break;
      case delimited(8): read_opset(field.bytes, model.opsets); break;
      case delimited(25): model.functions.push_back(read_function(field.bytes)); break;
      default: break;
    }
  }
  // A file that is cut between two fields is still good protobuf.
  if (!has_graph) fail("it has no graph; it may be truncated");
  if (model.opsets.empty()) fail("it names no opset; it may be truncated");
  drop_repeated_initializers(model.graph);
  return model;
}

TensorProto read_lone_tensor(std::string_view bytes) {
  TensorProto tensor = read_tensor(bytes);
  if (tensor.data_type == 0) fail("it has no element type");
  return tensor;
}

template <class Read>
auto parse(std::span<const std::byte> span, std::string_view expected, Read read) {
  const std::string_view bytes = wire::as_message(span);
  std::string cause;
  try {
    return read(bytes);
  } catch (const wire::Truncated&) {
    cause = fmt::format("it is truncated or corrupt: a field runs past the end of its {} bytes",
                        bytes.size());
  } catch (const Error& error) {
    cause = error.what();
  }
  if (const auto kind = describe_foreign_file(bytes)) cause = fmt::format("it is {}", *kind);
  fail("not a valid ONNX {}: {}", expected, cause);
}

}  // namespace

ModelProto parse_model(std::span<const std::byte> bytes) {
  return parse(bytes, "model", read_model);
}

TensorProto parse_tensor(std::span<const std::byte> bytes) {
  return parse(bytes, "tensor", read_lone_tensor);
}

}  // namespace plait::onnx
