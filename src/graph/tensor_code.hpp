#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "tensor/transforms/trace.hpp"

namespace plait::graph {

/// Lets tensor code build on the values of a graph. While it lives, it is the innermost trace.
class TensorCode {
 public:
  /// `kind` names the code in errors, and has static storage.
  explicit TensorCode(std::string_view kind);

  /// A positional stand-in.
  Tensor tensor_for(const ir::Value& value);
  std::vector<Tensor> tensors_for(const tensor::Values& values);

  /// The values that `results` stand for. Their new nodes come from the current origin, and the
  /// other tensors that they need become constants.
  tensor::Values values_for(const std::vector<Tensor>& results);

 private:
  tensor::Tracer tracer_;
  tensor::Values operands_;
  std::unordered_map<ir::Value, Tensor> stand_ins_;
};

}  // namespace plait::graph
