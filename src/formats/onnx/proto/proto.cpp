#include "formats/onnx/proto/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/proto/foreign_file.hpp"
#include "formats/onnx/proto/order.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_wire_type;
using Reader = protozero::pbf_reader;

// A field's number, as in onnx.proto, together with its encoding.
constexpr std::uint32_t varint(std::uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::varint);
}
constexpr std::uint32_t fixed32(std::uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::fixed32);
}
constexpr std::uint32_t fixed64(std::uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::fixed64);
}
constexpr std::uint32_t delimited(std::uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::length_delimited);
}

Reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

std::string_view read_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// The bytes of a field of fixed width.
std::string_view read_fixed(Reader& reader) {
  const char* start = reader.data().data();
  reader.skip();
  return {start, reader.data().data()};
}

/// A repeated field comes packed or one value at a time.
void append_integers(Reader& reader, std::vector<std::int64_t>& integers) {
  if (reader.wire_type() == pbf_wire_type::varint) {
    integers.push_back(reader.get_int64());
    return;
  }
  for (const std::int64_t value : reader.get_packed_int64()) integers.push_back(value);
}

std::string_view read_domain(Reader& reader) {
  const std::string_view domain = read_bytes(reader);
  return domain == "ai.onnx" ? "" : domain;
}

std::pair<std::string_view, std::string_view> read_key_and_value(Reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): entry.first = read_bytes(reader); break;
      case delimited(2): entry.second = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return entry;
}

TensorProto read_tensor(std::string_view bytes) {
  TensorProto tensor{.encoded = bytes};
  std::string_view raw_data;
  for (Reader reader = reader_of(bytes); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case delimited(1): append_integers(reader, tensor.dims); break;
      case varint(2): tensor.data_type = reader.get_int64(); break;
      case fixed32(4):
      case fixed64(10): tensor.pieces.push_back(read_fixed(reader)); break;
      case delimited(4):
      case delimited(10): tensor.pieces.push_back(read_bytes(reader)); break;
      case varint(5):
      case varint(7):
      case varint(11):
      case delimited(5):
      case delimited(7):
      case delimited(11): append_integers(reader, tensor.integers); break;
      case delimited(8): tensor.name = read_bytes(reader); break;
      case delimited(9): raw_data = read_bytes(reader); break;
      case delimited(13):
        tensor.external_data.insert(read_key_and_value(reader.get_message()));
        break;
      case varint(14): tensor.is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  if (!raw_data.empty()) {
    tensor.pieces = {raw_data};
    tensor.integers.clear();
  }
  return tensor;
}

SparseTensorProto read_sparse_tensor(Reader reader) {
  SparseTensorProto tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): tensor.values = read_tensor(read_bytes(reader)); break;
      case delimited(2): tensor.indices = read_tensor(read_bytes(reader)); break;
      case varint(3):
      case delimited(3): append_integers(reader, tensor.dims); break;
      default: reader.skip();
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

void read_graph(Reader reader, GraphProto& graph, int depth);

std::shared_ptr<const GraphProto> read_subgraph(const Reader& reader, int depth) {
  if (depth > deepest_nesting) fail("its graphs are nested more than {} deep", deepest_nesting);
  const auto graph = std::make_shared<GraphProto>();
  read_graph(reader, *graph, depth);
  drop_repeated_initializers(*graph);
  return graph;
}

AttributeProto read_attribute(Reader reader, int depth) {
  AttributeProto attribute;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): attribute.name = read_bytes(reader); break;
      case fixed32(2): attribute.real = reader.get_float(); break;
      case varint(3): attribute.integer = reader.get_int64(); break;
      case delimited(4): attribute.text = read_bytes(reader); break;
      case delimited(5): attribute.tensor = read_tensor(read_bytes(reader)); break;
      case delimited(6): attribute.graph = read_subgraph(reader.get_message(), depth + 1); break;
      case fixed32(7): attribute.reals.push_back(reader.get_float()); break;
      case delimited(7):
        for (const float value : reader.get_packed_float()) attribute.reals.push_back(value);
        break;
      case varint(8):
      case delimited(8): append_integers(reader, attribute.integers); break;
      case delimited(9): attribute.texts.push_back(read_bytes(reader)); break;
      case varint(20): attribute.kind = attribute_kind(reader.get_int64()); break;
      case delimited(21): attribute.reference = read_bytes(reader); break;
      case delimited(22):
        attribute.sparse_tensor =
            std::make_shared<SparseTensorProto>(read_sparse_tensor(reader.get_message()));
        break;
      default: reader.skip();
    }
  }
  using Kind = AttributeProto::Kind;
  if (attribute.kind != Kind::graph) attribute.graph = nullptr;
  const bool is_hollow = (attribute.kind == Kind::graph && !attribute.graph) ||
                         (attribute.kind == Kind::sparse_tensor && !attribute.sparse_tensor);
  if (is_hollow) attribute.kind = Kind::other;
  return attribute;
}

NodeProto read_node(Reader reader, int depth) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): node.inputs.push_back(read_bytes(reader)); break;
      case delimited(2): node.outputs.push_back(read_bytes(reader)); break;
      case delimited(3): node.name = read_bytes(reader); break;
      case delimited(4): node.op_type = read_bytes(reader); break;
      case delimited(5):
        node.attributes.push_back(read_attribute(reader.get_message(), depth));
        break;
      case delimited(7): node.domain = read_domain(reader); break;
      case delimited(8): node.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return node;
}

Dimension read_dimension(Reader reader) {
  Dimension dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): dimension.value = reader.get_int64(); break;
      case delimited(2): dimension.name = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return dimension;
}

std::vector<Dimension> read_shape(Reader reader) {
  std::vector<Dimension> shape;
  while (reader.next(1, pbf_wire_type::length_delimited)) {
    shape.push_back(read_dimension(reader.get_message()));
  }
  return shape;
}

void read_type(Reader type, ValueInfoProto& info) {
  info.is_tensor = type.next(1, pbf_wire_type::length_delimited);
  if (!info.is_tensor) return;
  for (Reader reader = type.get_message(); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1): info.data_type = reader.get_int64(); break;
      case delimited(2): info.shape = read_shape(reader.get_message()); break;
      default: reader.skip();
    }
  }
}

ValueInfoProto read_value_info(Reader reader) {
  ValueInfoProto info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): info.name = read_bytes(reader); break;
      case delimited(2): read_type(reader.get_message(), info); break;
      default: reader.skip();
    }
  }
  return info;
}

/// Adds to `graph`: protobuf merges a message that comes in several parts.
void read_graph(Reader reader, GraphProto& graph, int depth) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): graph.nodes.push_back(read_node(reader.get_message(), depth)); break;
      case delimited(5): graph.initializers.push_back(read_tensor(read_bytes(reader))); break;
      case delimited(11): graph.inputs.push_back(read_value_info(reader.get_message())); break;
      case delimited(12): graph.outputs.push_back(read_value_info(reader.get_message())); break;
      case delimited(13): graph.value_info.push_back(read_value_info(reader.get_message())); break;
      case delimited(15):
        graph.sparse_initializers.push_back(read_sparse_tensor(reader.get_message()));
        break;
      default: reader.skip();
    }
  }
}

/// Of several versions of one domain, the highest counts.
void read_opset(Reader reader, Opsets& opsets) {
  std::pair<std::string_view, std::int64_t> opset;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): opset.first = read_domain(reader); break;
      case varint(2): opset.second = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  std::int64_t& version = opsets.insert(opset).first->second;
  version = std::max(version, opset.second);
}

FunctionProto read_function(Reader reader) {
  FunctionProto function;
  GraphProto& body = function.body;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): function.name = read_bytes(reader); break;
      case delimited(4): body.inputs.push_back({read_bytes(reader)}); break;
      case delimited(5): body.outputs.push_back({read_bytes(reader)}); break;
      case delimited(7): body.nodes.push_back(read_node(reader.get_message(), 0)); break;
      case delimited(9): read_opset(reader.get_message(), function.opsets); break;
      case delimited(10): function.domain = read_domain(reader); break;
      case delimited(11):
        function.defaults.push_back(read_attribute(reader.get_message(), 0));
        break;
      case delimited(12): body.value_info.push_back(read_value_info(reader.get_message())); break;
      case delimited(13): function.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return function;
}

ModelProto read_model(std::string_view bytes) {
  ModelProto model;
  bool has_graph = false;
  for (Reader reader = reader_of(bytes); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1): model.ir_version = reader.get_int64(); break;
      case delimited(7):
        read_graph(reader.get_message(), model.graph, 0);
        has_graph = true;
        break;
      case delimited(8): read_opset(reader.get_message(), model.opsets); break;
      case delimited(25): model.functions.push_back(read_function(reader.get_message())); break;
      default: reader.skip();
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
  const std::string_view bytes(reinterpret_cast<const char*>(span.data()), span.size());
  std::string cause;
  try {
    return read(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    cause = fmt::format("it is truncated or corrupt: a field runs past the end of its {} bytes",
                        bytes.size());
  } catch (const protozero::exception&) {
    cause = "it is corrupt, or not protobuf at all";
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
