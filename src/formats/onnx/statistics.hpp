#pragma once

// Exporters write a norm out as single ops. In f16, the square of 256 overflows, and the row then
// becomes zeros. So a mean, a sum, a square or an exponential of f16 or bf16 is computed in f32,
// and so is the arithmetic that goes on from it:
//
//     x / sqrt(mean(x * x) + eps)   becomes   f16(f32(x) / sqrt(mean(f32(x) * f32(x)) + eps))
//
// Each name still has a value of its own dtype, which any other op reads.

#include <optional>
#include <unordered_set>

#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/sequences/item.hpp"

namespace plait::onnx {

class WideStatistics {
 public:
  /// What is to become of a result that was computed in f32.
  struct Narrowing {
    DType dtype;
    /// Whether the nodes that read it may go on in f32.
    bool carries_on;
  };

  /// Widens `inputs`, if `node` is to compute in f32.
  std::optional<Narrowing> widen(const NodeProto& node, Items& inputs) const;
  Value narrow(const Value& x, const Narrowing& narrowing);

 private:
  [[nodiscard]] bool computes_wide(std::string_view op, const Values& floats) const;
  [[nodiscard]] Value unrounded(const Value& x) const;

  /// The casts that `narrow` has made, and that a node may read through.
  std::unordered_set<Value> narrowed_;
};

}  // namespace plait::onnx
