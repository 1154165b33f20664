#pragma once

// How initializers flow through the nodes of a model, by their names alone.

#include <map>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "formats/onnx/proto/functions.hpp"

namespace plait::onnx {

/// The inputs of which the node needs more than the type.
std::span<const std::string_view> inputs_read(const NodeProto& node);

/// Names that several subgraphs use are taken for one, which at worst keeps a weight from training.
class Dataflow {
 public:
  explicit Dataflow(const Source& source);

  /// With functions inlined, in order of dependency; those of a subgraph come before its node.
  [[nodiscard]] const std::vector<const NodeProto*>& nodes() const { return nodes_; }
  /// The nodes that read the elements of a value, once for each input that names it.
  [[nodiscard]] std::span<const NodeProto* const> readers_of(std::string_view name) const;

  /// Whether the node's results depend on the elements of the model's inputs.
  [[nodiscard]] bool is_data_dependent(const NodeProto& node) const;
  /// Whether any node takes a shape, a quantization or a statistic from the value.
  [[nodiscard]] bool is_setting(std::string_view name) const { return settings_.contains(name); }
  /// Whether `node` does so from its input at `position`.
  [[nodiscard]] bool reads_setting(const NodeProto& node, std::size_t position) const;

 private:
  using Names = std::set<std::string_view>;

  void find_activations();
  void find_quantizations();
  void find_settings();

  InlinedModel model_;
  std::vector<const NodeProto*> nodes_;
  std::map<std::string_view, std::vector<const NodeProto*>> readers_;
  Names activations_;
  /// The scales that `DynamicQuantizeLinear` measures.
  Names measured_;
  /// The floats that are turned into integers.
  Names quantized_;
  Names settings_;
};

}  // namespace plait::onnx
