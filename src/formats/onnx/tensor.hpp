#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <memory>

#include "formats/onnx/external_data.hpp"
#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// Where a model's tensors lie.
struct Storage {
  /// Keeps the parsed bytes alive.
  std::shared_ptr<const void> owner;
  ExternalData external;
};

/// The dtype for a number of `TensorProto.DataType`. Throws `Error` if Plait has none.
DType to_dtype(std::int64_t data_type);

/// The tensor's elements: a view of the file, unless they are encoded.
Array to_array(const TensorProto& tensor, Storage& storage);

}  // namespace plait::onnx
