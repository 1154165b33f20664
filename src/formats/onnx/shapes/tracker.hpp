#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "formats/onnx/shapes/known.hpp"
#include "ir/node.hpp"

namespace plait::onnx {

/// Works out the elements of small tensors from the primitives that compute them. An op's builder
/// therefore needs no second form for shapes: it builds nodes, the op that wants a shape asks for
/// the elements, and the nodes that nothing else uses are never reached from the results.
class Tracker {
 public:
  /// The most elements that a tracked tensor has.
  static constexpr std::int64_t capacity = 1024;

  /// The elements in row-major order; null if the shape is too large, or has a symbol.
  const std::vector<Known>* elements(const ir::Value& x) { return elements(x, 0); }

  /// For integers and bools that are all known, an equal value made of constants and extents
  /// alone; otherwise `x`.
  ir::Value simplified(const ir::Value& x);

  KnownArithmetic& arithmetic() { return arithmetic_; }
  [[nodiscard]] const KnownArithmetic& arithmetic() const { return arithmetic_; }

 private:
  const std::vector<Known>* elements(const ir::Value& x, int depth);

  KnownArithmetic arithmetic_;
  std::unordered_map<ir::Value, std::vector<Known>> elements_;
};

}  // namespace plait::onnx
