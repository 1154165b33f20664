#pragma once

// Changes to the nodes of an ONNX file. All that they do not touch stays, byte for byte.

#include <plait/array.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/proto/pieces.hpp"
#include "formats/unique_names.hpp"

namespace plait::onnx {

/// The fields of a graph that add an initializer. Before version 4 of the format, each had to be
/// listed as an input too.
std::string initializer_fields(const std::string& name, std::int64_t data_type,
                               const std::vector<std::int64_t>& dims, const Array& elements,
                               const ModelProto& model);

/// `source` with a copy of `model` for its bytes. Its external data stay where they are.
Source with_bytes(Source source, const Pieces& model);

/// Of the default domain.
struct NewNode {
  std::string op_type;
  std::vector<std::string> inputs;
  std::string output;
  std::map<std::string, std::int64_t> attributes = {};
};

/// Its queries describe the file as it was, and do not look into the model's functions.
class GraphEditor {
 public:
  explicit GraphEditor(Source source);
  GraphEditor(const GraphEditor&) = delete;
  GraphEditor& operator=(const GraphEditor&) = delete;

  [[nodiscard]] const GraphProto& graph() const { return model_.graph; }
  /// The nodes of that label, in any graph.
  [[nodiscard]] std::vector<const NodeProto*> labelled(std::string_view label) const;
  /// These give null if there is none.
  [[nodiscard]] const NodeProto* producer(std::string_view name) const;
  [[nodiscard]] const NodeProto* only_reader(std::string_view name) const;
  /// The value of an initializer or of a `Constant` node.
  [[nodiscard]] std::optional<Array> constant(std::string_view name) const;
  /// The names of all that `name` is made from, itself included. Empty if it depends on an input.
  [[nodiscard]] std::set<std::string_view> constants_behind(std::string_view name) const;

  /// Whether the value of that name has been removed, and the name is not taken again.
  [[nodiscard]] bool is_free(std::string_view name) const { return free_.contains(name); }
  /// `wanted` if no value has that name any more, and otherwise one like it.
  std::string new_name(const std::string& wanted);
  /// Gives its name.
  std::string add_initializer(const std::string& wanted, const Array& value);
  void add_before(const NodeProto& node, NewNode added);
  void add_after(const NodeProto& node, NewNode added);

  /// These remove the main graph's nodes and initializers that nothing reads as a result.
  void set_inputs(const NodeProto& node, std::vector<std::string> inputs);
  void set_input(const NodeProto& node, std::size_t position, std::string name);
  /// Gives the first output a new name, which frees the old one for a node that follows.
  std::string rename_output(const NodeProto& node);
  /// To an op of the default domain.
  void set_op(const NodeProto& node, std::string op_type, bool keeps_attributes);

  /// Changes an extent of a value, wherever the file states it as a number.
  void set_extent(std::string_view name, int axis, std::int64_t extent);
  /// Drops what `value_info` says of a value.
  void forget_type(std::string_view name) { untyped_.emplace(name); }

  [[nodiscard]] Source edited() const;

 private:
  struct NodeEdit {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::optional<std::string> op_type = std::nullopt;
    bool keeps_attributes = true;
    bool is_removed = false;
    std::vector<NewNode> before = {};
    std::vector<NewNode> after = {};
  };
  using Names = std::set<std::string, std::less<>>;

  NodeEdit& edit_of(const NodeProto& node);
  void release(std::vector<std::string> names);
  [[nodiscard]] bool is_in_main_graph(const NodeProto& node) const;
  std::optional<Pieces> edited_node(const EncodedField& field, Editor& editor) const;
  std::optional<Pieces> edited_entry(const EncodedField& field, Editor& editor) const;

  Source source_;
  ModelProto model_;
  std::multimap<std::string_view, const NodeProto*> labels_;
  std::multimap<std::string_view, const NodeProto*> producers_;
  /// A null one stands for a graph's output.
  std::multimap<std::string_view, const NodeProto*> readers_;
  std::map<std::string_view, const TensorProto*> initializers_;

  UniqueNames names_;
  std::map<std::string, int, std::less<>> read_counts_;
  /// By where in the file the node's first output is named.
  std::map<const char*, NodeEdit> edits_;
  Names removed_;
  Names free_;
  Names untyped_;
  std::map<std::string, std::pair<int, std::int64_t>, std::less<>> extents_;
  std::string added_fields_;
};

/// `otherwise` if the node does not have the attribute.
std::int64_t integer_attribute(const NodeProto& node, std::string_view name,
                               std::int64_t otherwise = 0);
/// Null if it has none.
const AttributeProto* find_attribute(const NodeProto& node, std::string_view name);

}  // namespace plait::onnx
