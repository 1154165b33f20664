#pragma once

// What PyTorch's dynamo exporter notes in the metadata of the main graph. Its nodes' names are only
// numbers, and it stores constants and buffers as it does parameters; these notes have the rest.

#include <map>
#include <string>
#include <string_view>

#include "formats/onnx/source.hpp"
#include "formats/weight.hpp"

namespace plait::onnx {

struct TorchNotes {
  /// The module that a node came from, such as "blocks.0.query", by the node's first output.
  std::map<std::string_view, std::string_view> modules;
  /// By the initializer's name.
  std::map<std::string_view, Provenance::Kind> kinds;

  /// Empty if there is no note.
  [[nodiscard]] std::string module_of(const NodeProto& node) const;
  [[nodiscard]] Provenance::Kind kind_of(std::string_view initializer) const;
};

/// Empty for a file of any other exporter. The texts point into the source.
TorchNotes read_torch_notes(const Source& source);

}  // namespace plait::onnx
