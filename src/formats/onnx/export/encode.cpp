// The numbers of the fields are those of onnx.proto.

#include "formats/onnx/export/encode.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/overloaded.hpp"
#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/proto/wire.hpp"
#include "formats/unique_names.hpp"

namespace plait::onnx::writer {
namespace {

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr std::size_t least_external_bytes = 1024;

/// A tensor's fields that give its type.
wire::Writer tensor_header(const Array& value) {
  wire::Writer tensor;
  for (const std::int64_t extent : value.shape()) tensor.add_integer(1, extent);
  tensor.add_integer(2, data_type_of(value.dtype()));
  return tensor;
}

wire::Writer type_of(const Terminal& terminal) {
  wire::Writer shape;
  for (const Extent& extent : terminal.shape) {
    wire::Writer dimension;
    if (extent.size) {
      dimension.add_integer(1, *extent.size);
    } else if (!extent.text.empty()) {
      dimension.add_bytes(2, extent.text);
    }
    shape.add_message(1, dimension);
  }
  return wire::Writer().add_message(
      1, wire::Writer().add_integer(1, data_type_of(terminal.var.dtype)).add_message(2, shape));
}

class Encoder {
 public:
  Encoder(const Graph& graph, Output& output) : graph_(graph), output_(output) {
    mark_needed(graph.main());
    // Who comes first keeps a name that several want.
    for (const Terminal& input : graph.main().inputs) name_of(input.var, input.name);
    for (const Terminal& result : graph.main().outputs) name_of(result.var, result.name);
    for (const Initializer& stored : graph.initializers()) {
      if (needed_.contains(stored.var.id)) name_of(stored.var, stored.name);
    }
  }

  Pieces main_graph(const Metadata& metadata) {
    Editor& editor = output_.editor;
    wire::Writer graph =
        encode_body(graph_.main(), metadata.graph_name.empty() ? "main" : metadata.graph_name);
    if (!metadata.graph_description.empty()) graph.add_bytes(10, metadata.graph_description);
    Pieces fields = editor.kept(graph.finish());
    for (const Initializer& stored : graph_.initializers()) {
      if (!needed_.contains(stored.var.id)) continue;
      Pieces tensor =
          editor.kept(tensor_header(stored.value).add_bytes(8, names_.at(stored.var.id)).finish());
      tensor.append(output_.elements(stored.value, stored.value.bytes() >= least_external_bytes));
      fields.append(editor.field(5, tensor));
    }
    return fields;
  }

 private:
  [[nodiscard]] bool is_needed(const Operator& op) const {
    return op.is_check ||
           std::ranges::any_of(op.outputs, [&](const Var& y) { return needed_.contains(y.id); });
  }

  void mark_needed(const Body& body) {
    for (const Terminal& result : body.outputs) needed_.insert(result.var.id);
    for (const Operator& op : std::views::reverse(body.operators)) {
      if (!is_needed(op)) continue;
      for (const Var& input : op.inputs) needed_.insert(input.id);
      for (const Attribute& attribute : op.attributes) {
        const auto* inner = std::get_if<std::shared_ptr<Body>>(&attribute.value);
        if (inner != nullptr) mark_needed(**inner);
      }
    }
  }

  /// A tensor is named when it is first met.
  const std::string& name_of(const Var& var, const std::string& wanted) {
    const auto [entry, is_new] = names_.try_emplace(var.id);
    if (is_new) entry->second = tensor_names_.take(wanted.empty() ? "value" : wanted);
    return entry->second;
  }

  wire::Writer encode_attribute(const Attribute& attribute) {
    using enum AttributeProto::Kind;
    wire::Writer fields;
    const Overloaded add_value = {
        [&](float value) { return fields.add_float(2, value), real; },
        [&](std::int64_t value) { return fields.add_integer(3, value), integer; },
        [&](const std::string& value) { return fields.add_bytes(4, value), text; },
        [&](const Array& value) {
          const std::string_view bytes(static_cast<const char*>(value.data()), value.bytes());
          fields.add_message(5, tensor_header(value).add_bytes(9, bytes));
          return tensor;
        },
        [&](const std::shared_ptr<Body>& body) {
          fields.add_message(6, encode_body(*body, attribute.name));
          return graph;
        },
        [&](const Integers& values) {
          for (const std::int64_t value : values) fields.add_integer(8, value);
          return integers;
        },
    };
    fields.add_bytes(1, attribute.name);
    const AttributeProto::Kind kind = std::visit(add_value, attribute.value);
    fields.add_integer(20, static_cast<std::int32_t>(kind));
    return fields;
  }

  wire::Writer encode_operator(const Operator& op) {
    wire::Writer node;
    const std::string name = operator_names_.take(op.name);
    for (const Var& x : op.inputs) node.add_bytes(1, x.id < 0 ? "" : names_.at(x.id));
    for (const Var& y : op.outputs) node.add_bytes(2, name_of(y, op.is_check ? "checked" : name));
    node.add_bytes(3, name);
    node.add_bytes(4, op.type);
    for (const Attribute& attribute : op.attributes) {
      node.add_message(5, encode_attribute(attribute));
    }
    return node;
  }

  wire::Writer encode_body(const Body& body, const std::string& name) {
    wire::Writer graph;
    const auto add_terminal = [&](std::uint32_t field, const Terminal& terminal) {
      wire::Writer info;
      info.add_bytes(1, name_of(terminal.var, terminal.name)).add_message(2, type_of(terminal));
      graph.add_message(field, info);
    };
    graph.add_bytes(2, name);
    for (const Terminal& input : body.inputs) add_terminal(11, input);
    for (const Operator& op : body.operators) {
      if (!is_needed(op)) continue;
      graph.add_message(1, encode_operator(op));
    }
    for (const Terminal& result : body.outputs) add_terminal(12, result);
    return graph;
  }

  const Graph& graph_;
  Output& output_;
  std::unordered_set<int> needed_;
  std::unordered_map<int, std::string> names_;
  UniqueNames tensor_names_;
  UniqueNames operator_names_;
};

}  // namespace

void encode(const Graph& graph, const Metadata& metadata, Output& output) {
  Editor& editor = output.editor;
  wire::Writer model;
  // The versions of the format that came out with those opsets.
  model.add_integer(1, graph.opset() == usual_opset ? 9 : 13);
  model.add_bytes(2, "Plait");
  if (!metadata.domain.empty()) model.add_bytes(4, metadata.domain);
  if (metadata.version != 0) model.add_integer(5, metadata.version);
  if (!metadata.description.empty()) model.add_bytes(6, metadata.description);
  model.add_message(8, wire::Writer().add_bytes(1, "").add_integer(2, graph.opset()));
  for (const auto& [key, value] : metadata.properties) {
    model.add_message(14, wire::Writer().add_bytes(1, key).add_bytes(2, value));
  }
  output.model = editor.kept(model.finish());
  output.model.append(editor.field(7, Encoder(graph, output).main_graph(metadata)));
}

}  // namespace plait::onnx::writer
