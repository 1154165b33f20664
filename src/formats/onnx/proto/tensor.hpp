#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <memory>
#include <optional>

#include "formats/onnx/proto/external_data.hpp"
#include "formats/onnx/proto/proto.hpp"
#include "ir/node.hpp"

namespace plait::onnx {

/// Where a model's tensors lie.
struct Storage {
  /// Keeps the parsed bytes alive.
  std::shared_ptr<const void> owner;
  ExternalData external;
};

/// The dtype for a number of `TensorProto.DataType`. Throws `Error` if Plait has none.
DType to_dtype(std::int64_t data_type);

/// For int4 and uint4, the 8-bit dtype in which a graph holds their values.
std::optional<DType> nibble_dtype(std::int64_t data_type);

/// The tensor's elements: a view of the file, unless they are encoded.
Array to_array(const TensorProto& tensor, Storage& storage);
/// The same, but 4-bit elements come as the list of bytes that they are packed in.
Array stored_array(const TensorProto& tensor, Storage& storage);
/// A constant; for 4-bit elements, the unpacking of one.
ir::Value to_value(const TensorProto& tensor, Storage& storage);
/// The same, with `stored` in the place of its `stored_array`.
ir::Value to_value(const TensorProto& tensor, const ir::Value& stored);

}  // namespace plait::onnx
