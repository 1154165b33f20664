#include "formats/onnx/weights/unmerge.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/proto/pieces.hpp"
#include "formats/onnx/weights/dataflow.hpp"
#include "formats/onnx/weights/graph_editor.hpp"
#include "formats/onnx/weights/torch_notes.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/unique_names.hpp"

namespace plait::onnx {
namespace {

/// No gradient passes through these. They look at a weight that something else trains.
constexpr auto inspecting_ops = std::to_array<std::string_view>(
    {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign"});

/// An input of a node that names an initializer, or an `Identity` of it.
struct Read {
  const NodeProto* node;
  std::size_t position;
  /// Reads of one group go on sharing a tensor.
  std::size_t group;
  bool is_constant = false;

  /// Points into the file, where the name can be replaced. In a function, that is the caller's.
  [[nodiscard]] std::string_view input() const { return node->inputs[position]; }

  /// Only in training mode does a batch norm have more than one output.
  [[nodiscard]] bool is_running_statistic() const {
    const auto trains = [](const AttributeProto& attribute) {
      return attribute.name == "training_mode" && attribute.integer != 0;
    };
    return node->op_type == "BatchNormalization" && position >= 3 &&
           (node->outputs.size() > 1 || std::ranges::any_of(node->attributes, trains));
  }
};

void join_groups(std::vector<Read>& reads, std::size_t a, std::size_t b) {
  const auto [kept, gone] = std::minmax({reads[a].group, reads[b].group});
  for (Read& read : reads) {
    if (read.group == gone) read.group = kept;
  }
}

/// A merged decoder has the whole network twice, and only the branch without a past trains. So a
/// read must go on sharing its tensor with its twin in the other, whose node's output has the same
/// name. False if one has no twin.
bool join_twins(std::vector<Read>& reads) {
  std::map<std::string_view, std::vector<std::size_t>> by_output;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (!reads[i].node->outputs.empty()) by_output[reads[i].node->outputs.front()].push_back(i);
  }
  for (const auto& [output, twins] : by_output) {
    if (reads[twins.front()].node == reads[twins.back()].node) return false;
    for (const std::size_t twin : twins) join_groups(reads, twins.front(), twin);
  }
  return true;
}

/// The changes to a file, by where in it the names lie.
struct Rewiring {
  std::map<const char*, std::string> inputs;
  /// The outputs of the `Identity` nodes that give way to initializers.
  std::set<const char*> dropped;
  std::vector<std::pair<std::string, const TensorProto*>> copies;
};

class Unmerger {
 public:
  Unmerger(const Source& source, const GraphProto& graph, const IsConstantFor& is_constant)
      : flow_(source),
        notes_(read_torch_notes(source)),
        is_constant_(is_constant),
        is_merged_decoder_(!flow_.readers_of("use_cache_branch").empty()) {
    for (const GraphProto* part : graphs_within(graph)) {
      for (const std::string_view name : names_defined_by(*part)) names_.take(std::string(name));
    }
    for (const NodeProto& node : graph.nodes) {
      if (node.op_type == "Identity" && node.outputs.size() == 1) aliases_.insert(node.outputs[0]);
    }
    for (const ValueInfoProto& output : graph.outputs) aliases_.erase(output.name);
  }

  void split(const TensorProto& tensor) {
    if (flow_.readers_of(tensor.name).empty()) return;
    std::vector<Read> reads = find_reads(tensor.name);
    for (std::size_t i = 0; i < reads.size(); ++i) {
      if (std::ranges::count(inspecting_ops, reads[i].node->op_type) > 0) return;
      reads[i].is_constant = is_constant(tensor.name, reads[i]);
      for (std::size_t j = 0; j < i; ++j) {
        const bool both_stay = reads[i].is_constant && reads[j].is_constant;
        if (both_stay && reads[i].input() == reads[j].input()) join_groups(reads, i, j);
      }
    }
    if (is_merged_decoder_ && !join_twins(reads)) return;
    const auto is_first_group = [](const Read& read) { return read.group == 0; };
    if (std::ranges::all_of(reads, is_first_group)) return;
    if (std::ranges::all_of(reads, &Read::is_constant)) return;

    std::map<std::size_t, std::string> names = {
        {heir(tensor.name, reads).group, std::string(tensor.name)}};
    for (const Read& read : reads) {
      const auto [entry, is_new] = names.try_emplace(read.group);
      if (is_new) {
        entry->second = take_name(tensor.name, read);
        rewiring.copies.emplace_back(entry->second, &tensor);
      }
      rewiring.inputs.emplace(read.input().data(), entry->second);
    }
  }

  Rewiring rewiring;

 private:
  /// Reads that meet before they meet the data, as those of `w / norm(w)` do, are of one weight.
  [[nodiscard]] std::vector<Read> find_reads(std::string_view initializer) const {
    std::vector<Read> reads;
    std::set<std::string_view> synonyms = {initializer};
    std::map<const char*, std::size_t> by_place;
    std::map<std::string_view, std::size_t> computed_from;
    for (const NodeProto* node : flow_.nodes()) {
      const std::span inputs = inputs_read(*node);
      std::vector<std::size_t> met;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (const auto found = computed_from.find(inputs[i]); found != computed_from.end()) {
          met.push_back(found->second);
        }
        if (!synonyms.contains(inputs[i])) continue;
        if (node->outputs.size() == 1 && aliases_.contains(node->outputs[0])) {
          synonyms.insert(node->outputs[0]);
          continue;
        }
        const std::size_t first = by_place.emplace(inputs[i].data(), reads.size()).first->second;
        met.push_back(reads.size());
        reads.push_back({node, i, reads.size()});
        join_groups(reads, first, met.back());
      }
      if (met.empty() || flow_.is_data_dependent(*node) || node->op_type == "Concat") continue;
      for (const std::size_t read : met) join_groups(reads, met.front(), read);
      for (const std::string_view output : node->outputs) {
        if (!output.empty()) computed_from.emplace(output, met.front());
      }
    }
    return reads;
  }

  [[nodiscard]] bool is_constant(std::string_view initializer, const Read& read) const {
    if (read.is_running_statistic()) return false;
    const NodeProto& node = *read.node;
    return flow_.reads_setting(node, read.position) || is_constant_(initializer, node.label()) ||
           (notes_.reads_no_parameter(node) && flow_.is_data_dependent(node)) ||
           (notes_.kind_of(initializer) == Provenance::Kind::constant &&
            !notes_.may_read_merged_parameter(node));
  }

  /// "blocks.1.norm.weight", for a read of "blocks.0.norm.weight" by the module "blocks.1.norm".
  [[nodiscard]] std::string name_after_reader(std::string_view initializer,
                                              const Read& read) const {
    std::string_view role = initializer.substr(initializer.rfind('.') + 1);
    if (read.is_running_statistic()) role = read.position == 3 ? "running_mean" : "running_var";
    const std::string module = notes_.module_of(*read.node);
    return (module.empty() ? std::string(read.node->label()) : module) + "." + std::string(role);
  }

  /// The read that keeps the initializer itself, and so the exporter's note on it: at best, that of
  /// the layer after which it is named.
  [[nodiscard]] const Read& heir(std::string_view initializer,
                                 const std::vector<Read>& reads) const {
    using enum Provenance::Kind;
    return *std::ranges::max_element(reads, {}, [&](const Read& read) {
      return std::tuple(notes_.kind_of(initializer) == (read.is_constant ? constant : parameter),
                        read.input() == initializer,
                        name_after_reader(initializer, read) == initializer);
    });
  }

  std::string take_name(std::string_view initializer, const Read& read) {
    const auto alias = aliases_.find(read.input());
    if (alias != aliases_.end() && rewiring.dropped.insert(alias->data()).second) {
      return std::string(*alias);
    }
    return names_.take(read.is_constant ? std::string(initializer)
                                        : name_after_reader(initializer, read));
  }

  Dataflow flow_;
  TorchNotes notes_;
  const IsConstantFor& is_constant_;
  bool is_merged_decoder_;
  UniqueNames names_;
  /// The outputs of the main graph's `Identity` nodes, but for the model's own.
  std::set<std::string_view> aliases_;
};

Source rewired(const Source& source, const ModelProto& model, const Rewiring& rewiring) {
  Storage storage = source.storage;
  std::string additions;
  for (const auto& [name, tensor] : rewiring.copies) {
    additions += initializer_fields(name, tensor->data_type, tensor->dims,
                                    to_array(*tensor, storage), model);
  }
  Editor editor;
  const Editor::Change change = [&](const EncodedField& field) -> std::optional<Pieces> {
    const std::string_view bytes = field.contents;
    if (field.parent == Message::model && field.message() == Message::graph) {
      Pieces graph = editor.edit(Message::graph, bytes, change);
      graph.append(editor.kept(std::exchange(additions, "")));
      return editor.field(field.number, graph);
    }
    if (field.message() == Message::node) {
      const auto output = rewiring.dropped.lower_bound(bytes.data());
      if (output != rewiring.dropped.end() && *output < bytes.data() + bytes.size()) {
        return Pieces();
      }
    }
    const auto input = rewiring.inputs.find(bytes.data());
    if (field.parent != Message::node || input == rewiring.inputs.end()) return std::nullopt;
    return editor.field(field.number, Pieces(input->second));
  };
  return with_bytes(source, editor.edit(source, change));
}

}  // namespace

std::optional<Source> unmerge_initializers(const Source& source, const IsConstantFor& is_constant) {
  const ModelProto model = parse_model(source.bytes);
  Storage storage = source.storage;
  Unmerger unmerger(source, model.graph, is_constant);
  for (const TensorProto* tensor : named_initializers(model.graph)) {
    if (is_freshly_filled(stored_array(*tensor, storage))) unmerger.split(*tensor);
  }
  if (unmerger.rewiring.copies.empty()) return std::nullopt;
  return rewired(source, model, unmerger.rewiring);
}

}  // namespace plait::onnx
