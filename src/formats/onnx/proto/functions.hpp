#pragma once

#include <string>
#include <unordered_set>

#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// A model with the body of each of its own functions in the place of each call. An op that is
/// built in or that the user has defined is no such call, whatever functions the model has.
class InlinedModel {
 public:
  /// Throws `Error` if an opset is too new, a function calls itself, or the calls multiply beyond
  /// reason.
  explicit InlinedModel(const Source& source);
  InlinedModel(const InlinedModel&) = delete;
  InlinedModel& operator=(const InlinedModel&) = delete;

  [[nodiscard]] const ModelProto& proto() const { return model_; }
  [[nodiscard]] const GraphProto& graph() const { return model_.graph; }

 private:
  ModelProto model_;
  /// The names that the file does not hold.
  std::unordered_set<std::string> names_;
};

}  // namespace plait::onnx
