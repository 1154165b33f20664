#pragma once

// What PyTorch's dynamo exporter notes in the metadata of the main graph. Its nodes' names are only
// numbers, and it stores constants and buffers as it does parameters; these notes have the rest.

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "formats/onnx/proto/source.hpp"
#include "formats/weight.hpp"

namespace plait::onnx {

struct TorchNotes {
  /// The module that a node came from, such as "blocks.0.query", by the node's first output.
  std::map<std::string_view, std::string_view> modules;
  /// By the initializer's name. Of equal ones that were merged, only the first has left its note.
  std::map<std::string_view, Provenance::Kind> kinds;
  /// The first outputs of the nodes that are known to read no parameter, such as a layer norm
  /// without one, for which the exporter makes up a scale of ones.
  std::set<std::string_view> parameterless;
  /// The modules with a parameter that no note accounts for: it was merged, or dropped.
  std::set<std::string_view> modules_with_lost_parameters;

  /// Empty if there is no note.
  [[nodiscard]] std::string module_of(const NodeProto& node) const;
  [[nodiscard]] Provenance::Kind kind_of(std::string_view initializer) const;
  /// For a node that reads the data too.
  [[nodiscard]] bool reads_no_parameter(const NodeProto& node) const;
  /// Whether the node's module has a parameter that may be hidden in another's initializer.
  [[nodiscard]] bool may_read_merged_parameter(const NodeProto& node) const;
};

/// Empty for a file of any other exporter. The texts point into the source.
TorchNotes read_torch_notes(const Source& source);

}  // namespace plait::onnx
