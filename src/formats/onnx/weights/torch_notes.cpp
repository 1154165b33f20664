#include "formats/onnx/weights/torch_notes.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {
namespace {

using Texts = std::vector<std::string_view>;

/// The contents of each field that has this number in onnx.proto.
Texts fields_numbered(std::string_view message, std::uint32_t number) {
  Texts fields;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.key == wire::delimited(number)) fields.push_back(field.bytes);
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

/// The exporter's rewrites fuse other ops, and leave them with the note of just one of their parts.
bool is_never_fused(std::string_view op) {
  constexpr auto arithmetic = std::to_array<std::string_view>({"Add", "Div", "Mul", "Sub"});
  return op.ends_with("Normalization") || std::ranges::count(arithmetic, op) > 0;
}

/// `call` is like "%y : [num_users=1] = call_function[target=torch.ops.aten.div.Tensor](args = (%x,
/// %b_std), kwargs = {})". The names of buffers start with "b_", and those of constants with "c_".
bool takes_only_data(std::string_view op, std::string_view call) {
  // A group norm applies its parameters after this node.
  if (op == "InstanceNormalization" && call.find("aten.group_norm") != std::string_view::npos) {
    return true;
  }
  int others = 0;
  std::size_t start = call.find("(args = ");
  for (; (start = call.find('%', start)) != std::string_view::npos; ++start) {
    const std::string_view argument = call.substr(start);
    if (argument.starts_with("%p_")) return false;
    others += argument.starts_with("%b_") || argument.starts_with("%c_") ? 0 : 1;
  }
  return others == 1 && is_never_fused(op);
}

void add_nodes(std::string_view graph, TorchNotes& notes) {
  for (const std::string_view node : fields_numbered(graph, 1)) {
    const std::string_view output = first_field(node, 2);
    // Such as "['', 'blocks.0', 'blocks.0.query', 'linear_3']": the modules, and then the op.
    const Texts scopes = quoted_after(note(node, 9, "pkg.torch.onnx.name_scopes"), "'");
    if (scopes.size() > 1) notes.modules.emplace(output, scopes.end()[-2]);
    if (takes_only_data(first_field(node, 4), note(node, 9, "pkg.torch.onnx.fx_node"))) {
      notes.parameterless.insert(output);
    }
  }
}

void add_kinds(std::string_view graph, TorchNotes& notes) {
  using enum Provenance::Kind;
  const Texts listed = quoted_after(
      note(graph, 16, "pkg.torch.export.ExportedProgram.graph_signature"), " PARAMETER target='");
  if (listed.empty()) return;
  const std::set parameters(listed.begin(), listed.end());
  const auto is_parameter = [&](std::string_view name) { return parameters.contains(name); };
  std::set lost = parameters;
  for (const std::string_view info : fields_numbered(graph, 13)) {
    const std::string_view name = first_field(info, 1);
    const std::string_view kind = note(info, 4, "pkg.torch.export.graph_signature.InputSpec.kind");
    const Texts sources = quoted_after(note(info, 4, "pkg.onnxscript.optimizer.folded_from"), "'");
    if (kind == "PARAMETER" || std::ranges::any_of(sources, is_parameter)) {
      notes.kinds.emplace(name, parameter);
    } else if (kind == "BUFFER" || kind == "CONSTANT_TENSOR" || !sources.empty()) {
      notes.kinds.emplace(name, constant);
    }
    lost.erase(name);
    for (const std::string_view source : sources) lost.erase(source);
  }
  for (const std::string_view path : lost) {
    const std::size_t dot = path.rfind('.');
    notes.modules_with_lost_parameters.insert(dot == std::string_view::npos ? ""
                                                                            : path.substr(0, dot));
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

bool TorchNotes::reads_no_parameter(const NodeProto& node) const {
  return !node.outputs.empty() && parameterless.contains(node.outputs.front());
}

bool TorchNotes::may_read_merged_parameter(const NodeProto& node) const {
  return modules_with_lost_parameters.contains(module_of(node));
}

TorchNotes read_torch_notes(const Source& source) {
  const std::string_view model = wire::as_message(source.bytes);
  TorchNotes notes;
  try {
    for (const std::string_view graph : fields_numbered(model, 7)) {
      add_nodes(graph, notes);
      add_kinds(graph, notes);
    }
  } catch (const wire::Malformed&) {
    return {};  // The importer never looks inside metadata, and the model runs without them.
  }
  return notes;
}

}  // namespace plait::onnx
