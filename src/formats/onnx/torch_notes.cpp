#include "formats/onnx/torch_notes.hpp"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <set>
#include <vector>

namespace plait::onnx {
namespace {

using Texts = std::vector<std::string_view>;

/// The contents of each field that has this number in onnx.proto.
Texts fields_numbered(std::string_view message, std::uint32_t number) {
  Texts fields;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(number, protozero::pbf_wire_type::length_delimited)) {
    const protozero::data_view view = reader.get_view();
    fields.emplace_back(view.data(), view.size());
  }
  return fields;
}

std::string_view first_field(std::string_view message, std::uint32_t number) {
  const Texts fields = fields_numbered(message, number);
  return fields.empty() ? "" : fields.front();
}

/// The value for `key` among the `metadata_props` of a message, whose field has this number.
std::string_view note(std::string_view message, std::uint32_t number, std::string_view key) {
  for (const std::string_view entry : fields_numbered(message, number)) {
    if (first_field(entry, 1) == key) return first_field(entry, 2);
  }
  return "";
}

/// What stands between `opening` and the next single quote, wherever `text` has that.
Texts quoted_after(std::string_view text, std::string_view opening) {
  Texts found;
  for (std::size_t start = 0; (start = text.find(opening, start)) != std::string_view::npos;) {
    start += opening.size();
    const std::size_t end = text.find('\'', start);
    if (end == std::string_view::npos) break;
    found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

void add_modules(std::string_view graph, TorchNotes& notes) {
  for (const std::string_view node : fields_numbered(graph, 1)) {
    // Such as "['', 'blocks.0', 'blocks.0.query', 'linear_3']": the modules, and then the op.
    const Texts scopes = quoted_after(note(node, 9, "pkg.torch.onnx.name_scopes"), "'");
    if (scopes.size() > 1) notes.modules.emplace(first_field(node, 2), scopes.end()[-2]);
  }
}

void add_kinds(std::string_view graph, TorchNotes& notes) {
  using enum Provenance::Kind;
  const Texts listed = quoted_after(
      note(graph, 16, "pkg.torch.export.ExportedProgram.graph_signature"), " PARAMETER target='");
  if (listed.empty()) return;
  const std::set parameters(listed.begin(), listed.end());
  const auto is_parameter = [&](std::string_view name) { return parameters.contains(name); };
  for (const std::string_view info : fields_numbered(graph, 13)) {
    const std::string_view name = first_field(info, 1);
    const std::string_view kind = note(info, 4, "pkg.torch.export.graph_signature.InputSpec.kind");
    const Texts sources = quoted_after(note(info, 4, "pkg.onnxscript.optimizer.folded_from"), "'");
    if (kind == "PARAMETER" || std::ranges::any_of(sources, is_parameter)) {
      notes.kinds.emplace(name, parameter);
    } else if (kind == "BUFFER" || kind == "CONSTANT_TENSOR" || !sources.empty()) {
      notes.kinds.emplace(name, constant);
    }
  }
}

}  // namespace

std::string TorchNotes::module_of(const NodeProto& node) const {
  const auto found = node.outputs.empty() ? modules.end() : modules.find(node.outputs.front());
  return found == modules.end() ? "" : std::string(found->second);
}

Provenance::Kind TorchNotes::kind_of(std::string_view initializer) const {
  const auto found = kinds.find(initializer);
  return found == kinds.end() ? Provenance::Kind::unknown : found->second;
}

TorchNotes read_torch_notes(const Source& source) {
  const std::span bytes = source.bytes();
  const std::string_view model(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  TorchNotes notes;
  try {
    for (const std::string_view graph : fields_numbered(model, 7)) {
      add_modules(graph, notes);
      add_kinds(graph, notes);
    }
  } catch (const protozero::exception&) {
    return {};  // The importer never looks inside metadata, and the model runs without them.
  }
  return notes;
}

}  // namespace plait::onnx
