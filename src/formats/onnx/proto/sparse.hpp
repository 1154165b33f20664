#pragma once

#include "formats/onnx/proto/tensor.hpp"

namespace plait::onnx {

/// A dense constant.
ir::Value to_value(const SparseTensorProto& tensor, Storage& storage);

}  // namespace plait::onnx
