#pragma once

#include <cstddef>
#include <span>

#include "formats/onnx/proto/tensor.hpp"
#include "ir/custom.hpp"

namespace plait::onnx {

/// An ONNX model as it was when it was loaded, whatever has become of its files since.
struct Source {
  std::span<const std::byte> bytes;
  Storage storage;
  /// What the user has said that ops mean. These win over the built-in ones.
  ir::Definitions definitions = {};
};

}  // namespace plait::onnx
