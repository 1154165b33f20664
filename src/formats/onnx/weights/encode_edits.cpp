// How the changes of a `GraphEditor` become bytes. The numbers of the fields are onnx.proto's.

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "base/memory.hpp"
#include "formats/onnx/weights/graph_editor.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_writer;

/// Calls `visit` with the number of each field, its contents if it has a length, and all its bytes.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    const std::uint32_t number = reader.tag();
    protozero::data_view view;
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      view = reader.get_view();
    } else {
      reader.skip();
    }
    visit(number, std::string_view(view.data(), view.size()),
          std::string_view(start, reader.data().data()));
  }
}

std::string_view first_contents(std::string_view message, std::uint32_t number) {
  protozero::pbf_reader reader(message.data(), message.size());
  if (!reader.next(number, protozero::pbf_wire_type::length_delimited)) return {};
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// A graph's field for each of `nodes`.
std::string node_fields(const std::vector<NewNode>& nodes) {
  std::string fields;
  pbf_writer graph(fields);
  for (const NewNode& added : nodes) {
    pbf_writer node(graph, 1);
    for (const std::string& input : added.inputs) node.add_string(1, input);
    node.add_string(2, added.output);
    node.add_string(3, added.output + "/" + added.op_type);
    node.add_string(4, added.op_type);
    for (const auto& [name, value] : added.attributes) {
      pbf_writer attribute(node, 5);
      attribute.add_string(1, name);
      attribute.add_int64(3, value);
      attribute.add_enum(20, static_cast<std::int32_t>(AttributeProto::Kind::integer));
    }
  }
  return fields;
}

/// `path` leads from `message` to a shape.
std::string with_stated_extent(std::string_view message, std::span<const std::uint32_t> path,
                               int axis, std::int64_t extent) {
  std::string result;
  int position = 0;
  for_each_field(message, [&](auto number, std::string_view contents, std::string_view whole) {
    if (!path.empty() && number == path.front()) {
      pbf_writer(result).add_message(number,
                                     with_stated_extent(contents, path.subspan(1), axis, extent));
    } else if (path.empty() && number == 1 && position++ == axis &&
               protozero::pbf_reader(contents.data(), contents.size()).next(1)) {
      pbf_writer shape(result);
      pbf_writer(shape, 1).add_int64(1, extent);
    } else {
      result += whole;
    }
  });
  return result;
}

}  // namespace

std::string initializer_fields(const std::string& name, std::int64_t data_type,
                               const std::vector<std::int64_t>& dims, const Array& elements,
                               const ModelProto& model) {
  std::string fields;
  pbf_writer graph(fields);
  {
    pbf_writer tensor(graph, 5);
    for (const std::int64_t extent : dims) tensor.add_int64(1, extent);
    tensor.add_int64(2, data_type);
    tensor.add_string(8, name);
    tensor.add_bytes(9, static_cast<const char*>(elements.data()), elements.bytes());
  }
  if (model.ir_version < 4) {
    pbf_writer input(graph, 11);
    input.add_string(1, name);
    pbf_writer type(input, 2);
    pbf_writer tensor_type(type, 1);
    tensor_type.add_int64(1, data_type);
    pbf_writer shape(tensor_type, 2);
    for (const std::int64_t extent : dims) pbf_writer(shape, 1).add_int64(1, extent);
  }
  return fields;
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

  std::string changed;
  pbf_writer writer(changed);
  for (const std::string& input : edit.inputs) writer.add_string(1, input);
  for (const std::string& output : edit.outputs) writer.add_string(2, output);
  if (edit.op_type) writer.add_string(4, *edit.op_type);
  Pieces node = editor.kept(changed);
  for_each_field(field.contents, [&](auto number, std::string_view, std::string_view whole) {
    const bool is_of_op = number == 4 || number == 7 || (number == 5 && !edit.keeps_attributes);
    if (number > 2 && !(edit.op_type && is_of_op)) node.append(whole);
  });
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
