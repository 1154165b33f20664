// How the changes of a `GraphEditor` become bytes. The numbers of the fields are onnx.proto's.

#include <algorithm>
#include <array>
#include <utility>

#include "base/memory.hpp"
#include "formats/onnx/proto/wire.hpp"
#include "formats/onnx/weights/graph_editor.hpp"

namespace plait::onnx {
namespace {

std::string_view first_contents(std::string_view message, std::uint32_t number) {
  return wire::find_bytes(message, number).value_or(std::string_view());
}

/// A graph's field for each of `nodes`.
std::string node_fields(const std::vector<NewNode>& nodes) {
  wire::Writer graph;
  for (const NewNode& added : nodes) {
    wire::Writer node;
    for (const std::string& input : added.inputs) node.add_bytes(1, input);
    node.add_bytes(2, added.output);
    node.add_bytes(3, added.output + "/" + added.op_type);
    node.add_bytes(4, added.op_type);
    for (const auto& [name, value] : added.attributes) {
      wire::Writer attribute;
      attribute.add_bytes(1, name);
      attribute.add_integer(3, value);
      attribute.add_integer(20, static_cast<std::int32_t>(AttributeProto::Kind::integer));
      node.add_message(5, attribute);
    }
    graph.add_message(1, node);
  }
  return graph.finish();
}

bool states_extent(std::string_view dimension) {
  bool has_value = false;
  for (const wire::Field& field : wire::Fields(dimension)) has_value |= field.number() == 1;
  return has_value;
}

/// `path` leads from `message` to a shape.
std::string with_stated_extent(std::string_view message, std::span<const std::uint32_t> path,
                               int axis, std::int64_t extent) {
  wire::Writer result;
  int position = 0;
  for (const wire::Field& field : wire::Fields(message)) {
    if (!path.empty() && field.key == wire::delimited(path.front())) {
      result.add_bytes(path.front(),
                       with_stated_extent(field.bytes, path.subspan(1), axis, extent));
    } else if (path.empty() && field.key == wire::delimited(1) && position++ == axis &&
               states_extent(field.bytes)) {
      result.add_message(1, wire::Writer().add_integer(1, extent));
    } else {
      result.add_encoded(field.whole);
    }
  }
  return result.finish();
}

}  // namespace

std::string initializer_fields(const std::string& name, std::int64_t data_type,
                               const std::vector<std::int64_t>& dims, const Array& elements,
                               const ModelProto& model) {
  wire::Writer tensor;
  for (const std::int64_t extent : dims) tensor.add_integer(1, extent);
  tensor.add_integer(2, data_type);
  tensor.add_bytes(8, name);
  tensor.add_bytes(9, {static_cast<const char*>(elements.data()), elements.bytes()});
  wire::Writer graph;
  graph.add_message(5, tensor);
  if (model.ir_version < 4) {
    wire::Writer shape;
    for (const std::int64_t extent : dims)
      shape.add_message(1, wire::Writer().add_integer(1, extent));
    wire::Writer type;
    type.add_message(1, wire::Writer().add_integer(1, data_type).add_message(2, shape));
    graph.add_message(11, wire::Writer().add_bytes(1, name).add_message(2, type));
  }
  return graph.finish();
}

Source with_bytes(Source source, const Pieces& model) {
  const std::shared_ptr<void> owner = allocate_bytes(model.size());
  char* next = static_cast<char*>(owner.get());
  for (const std::string_view piece : model.parts()) next = std::ranges::copy(piece, next).out;
  source.bytes = {static_cast<const std::byte*>(owner.get()), model.size()};
  source.storage.owner = owner;
  return source;
}

std::optional<Pieces> GraphEditor::edited_node(const EncodedField& field, Editor& editor) const {
  const auto found = edits_.find(first_contents(field.contents, 2).data());
  if (found == edits_.end()) return std::nullopt;
  const NodeEdit& edit = found->second;
  if (edit.is_removed) return Pieces();

  wire::Writer writer;
  for (const std::string& input : edit.inputs) writer.add_bytes(1, input);
  for (const std::string& output : edit.outputs) writer.add_bytes(2, output);
  if (edit.op_type) writer.add_bytes(4, *edit.op_type);
  Pieces node = editor.kept(writer.finish());
  for (const wire::Field& stored : wire::Fields(field.contents)) {
    const std::uint32_t number = stored.number();
    const bool is_of_op = number == 4 || number == 7 || (number == 5 && !edit.keeps_attributes);
    if (number > 2 && !(edit.op_type && is_of_op)) node.append(stored.whole);
  }
  Pieces all = editor.kept(node_fields(edit.before));
  all.append(editor.field(field.number, node));
  all.append(editor.kept(node_fields(edit.after)));
  return all;
}

/// For a graph's initializers, inputs, outputs and `value_info`.
std::optional<Pieces> GraphEditor::edited_entry(const EncodedField& field, Editor& editor) const {
  const bool is_initializer = field.number == 5;
  if (!is_initializer && (field.number < 11 || field.number > 13)) return std::nullopt;
  const std::string_view name = first_contents(field.contents, is_initializer ? 8 : 1);
  if (removed_.contains(name) || (field.number == 13 && untyped_.contains(name))) return Pieces();
  const auto found = extents_.find(name);
  if (found == extents_.end()) return std::nullopt;
  constexpr std::array<std::uint32_t, 3> to_shape = {2, 1, 2};
  const auto [axis, extent] = found->second;
  return editor.field(field.number,
                      editor.kept(with_stated_extent(field.contents, to_shape, axis, extent)));
}

Source GraphEditor::edited() const {
  Editor editor;
  const Editor::Change in_graph = [&](const EncodedField& field) -> std::optional<Pieces> {
    if (field.parent != Message::graph) return std::nullopt;
    return field.message() == Message::node ? edited_node(field, editor)
                                            : edited_entry(field, editor);
  };
  std::string additions = added_fields_;
  const Editor::Change in_model = [&](const EncodedField& field) -> std::optional<Pieces> {
    if (field.parent != Message::model || field.message() != Message::graph) return std::nullopt;
    Pieces graph = editor.edit(Message::graph, field.contents, in_graph);
    graph.append(editor.kept(std::exchange(additions, "")));
    return editor.field(field.number, graph);
  };
  return with_bytes(source_, editor.edit(source_, in_model));
}

}  // namespace plait::onnx
