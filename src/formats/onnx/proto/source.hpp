#pragma once

#include <cstddef>
#include <span>

#include "formats/onnx/proto/tensor.hpp"
#include "ir/custom.hpp"

namespace plait::onnx {

/// An ONNX model as it was when it was loaded, even if its files have been replaced since.
struct Source {
  /// Read them through `bytes`.
  std::span<const std::byte> unchecked_bytes;
  Storage storage;
  /// What the user has said that ops mean. These win over the built-in ones.
  ir::Definitions definitions = {};
  /// The file that the bytes are mapped from, if they are.
  std::shared_ptr<const OpenFile> file = nullptr;

  /// Throws `FileChanged` if the model's file or its external data have been written to.
  void require_unchanged() const {
    plait::require_unchanged(file);
    storage.external.require_unchanged();
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    require_unchanged();
    return unchecked_bytes;
  }
};

}  // namespace plait::onnx
