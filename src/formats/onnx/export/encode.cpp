// The numbers of the fields are those of onnx.proto.

#include "formats/onnx/export/encode.hpp"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/overloaded.hpp"
#include "formats/onnx/proto/proto.hpp"
#include "formats/unique_names.hpp"

namespace plait::onnx::writer {
namespace {

using protozero::pbf_writer;

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr std::size_t least_external_bytes = 1024;

/// A nested `pbf_writer` would drop a message that is empty, as a scalar's shape is.
std::string message(const std::function<void(pbf_writer&)>& fill) {
  std::string bytes;
  pbf_writer fields(bytes);
  fill(fields);
  return bytes;
}

void add_tensor_type(pbf_writer& tensor, const Array& value) {
  for (const std::int64_t extent : value.shape()) tensor.add_int64(1, extent);
  tensor.add_int64(2, data_type_of(value.dtype()));
}

std::string type_of(const Terminal& terminal) {
  const auto shape = [&](pbf_writer& fields) {
    for (const Extent& extent : terminal.shape) {
      fields.add_message(1, message([&](pbf_writer& dimension) {
                           if (extent.size) {
                             dimension.add_int64(1, *extent.size);
                           } else if (!extent.text.empty()) {
                             dimension.add_string(2, extent.text);
                           }
                         }));
    }
  };
  const auto tensor = [&](pbf_writer& fields) {
    fields.add_int64(1, data_type_of(terminal.var.dtype));
    fields.add_message(2, message(shape));
  };
  return message([&](pbf_writer& fields) { fields.add_message(1, message(tensor)); });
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
    Pieces fields = editor.kept(message([&](pbf_writer& graph) {
      add_body(graph, graph_.main(), metadata.graph_name.empty() ? "main" : metadata.graph_name);
      if (!metadata.graph_description.empty()) graph.add_string(10, metadata.graph_description);
    }));
    for (const Initializer& stored : graph_.initializers()) {
      if (!needed_.contains(stored.var.id)) continue;
      Pieces tensor = editor.kept(message([&](pbf_writer& head) {
        add_tensor_type(head, stored.value);
        head.add_string(8, names_.at(stored.var.id));
      }));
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

  void add_attribute(pbf_writer& fields, const Attribute& attribute) {
    using enum AttributeProto::Kind;
    const Overloaded add_value = {
        [&](float value) { return fields.add_float(2, value), real; },
        [&](std::int64_t value) { return fields.add_int64(3, value), integer; },
        [&](const std::string& value) { return fields.add_string(4, value), text; },
        [&](const Array& value) {
          fields.add_message(5, message([&](pbf_writer& contents) {
                               add_tensor_type(contents, value);
                               contents.add_bytes(9, static_cast<const char*>(value.data()),
                                                  value.bytes());
                             }));
          return tensor;
        },
        [&](const std::shared_ptr<Body>& body) {
          fields.add_message(
              6, message([&](pbf_writer& inner) { add_body(inner, *body, attribute.name); }));
          return graph;
        },
        [&](const Integers& values) {
          for (const std::int64_t value : values) fields.add_int64(8, value);
          return integers;
        },
    };
    fields.add_string(1, attribute.name);
    const AttributeProto::Kind kind = std::visit(add_value, attribute.value);
    fields.add_enum(20, static_cast<std::int32_t>(kind));
  }

  void add_operator(pbf_writer& node, const Operator& op) {
    const std::string name = operator_names_.take(op.name);
    for (const Var& x : op.inputs) node.add_string(1, x.id < 0 ? "" : names_.at(x.id));
    for (const Var& y : op.outputs) node.add_string(2, name_of(y, op.is_check ? "checked" : name));
    node.add_string(3, name);
    node.add_string(4, op.type);
    for (const Attribute& attribute : op.attributes) {
      node.add_message(5, message([&](pbf_writer& fields) { add_attribute(fields, attribute); }));
    }
  }

  void add_body(pbf_writer& graph, const Body& body, const std::string& name) {
    const auto add_terminal = [&](std::uint32_t field, const Terminal& terminal) {
      pbf_writer info(graph, field);
      info.add_string(1, name_of(terminal.var, terminal.name));
      info.add_message(2, type_of(terminal));
    };
    graph.add_string(2, name);
    for (const Terminal& input : body.inputs) add_terminal(11, input);
    for (const Operator& op : body.operators) {
      if (!is_needed(op)) continue;
      graph.add_message(1, message([&](pbf_writer& node) { add_operator(node, op); }));
    }
    for (const Terminal& result : body.outputs) add_terminal(12, result);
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
  output.model = editor.kept(message([&](pbf_writer& model) {
    // The versions of the format that came out with those opsets.
    model.add_int64(1, graph.opset() == usual_opset ? 9 : 13);
    model.add_string(2, "Plait");
    if (!metadata.domain.empty()) model.add_string(4, metadata.domain);
    if (metadata.version != 0) model.add_int64(5, metadata.version);
    if (!metadata.description.empty()) model.add_string(6, metadata.description);
    model.add_message(8, message([&](pbf_writer& opset) {
                        opset.add_string(1, "");
                        opset.add_int64(2, graph.opset());
                      }));
    for (const auto& [key, value] : metadata.properties) {
      pbf_writer entry(model, 14);
      entry.add_string(1, key);
      entry.add_string(2, value);
    }
  }));
  output.model.append(editor.field(7, Encoder(graph, output).main_graph(metadata)));
}

}  // namespace plait::onnx::writer
