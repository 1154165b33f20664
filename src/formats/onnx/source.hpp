#pragma once

#include <cstddef>
#include <span>

#include "formats/onnx/tensor.hpp"

namespace plait::onnx {

/// An ONNX model as it was when it was loaded, even if its files have been replaced since.
struct Source {
  std::span<const std::byte> bytes;
  Storage storage;
};

}  // namespace plait::onnx
