#pragma once

#include "formats/onnx/tensor.hpp"

namespace plait::onnx {

/// A dense constant.
ir::Value to_value(const SparseTensorProto& tensor, Storage& storage);

}  // namespace plait::onnx
