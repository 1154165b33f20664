#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/onnx/shapes/known.hpp"
#include "ir/node.hpp"

namespace plait::onnx {

/// A model's initializers, as the import has defined them. The graph holds for any values of the
/// float tensors but the `settings`, so training and `call` can put other values in their places.
struct Initializers {
  std::unordered_map<ir::Value, std::string> names;
  /// Those whose elements have been built into the graph, as a shape, an index or a choice.
  std::set<std::string> settings;
};

/// Works out the elements of small tensors from the primitives that compute them. An op's builder
/// therefore needs no second form for shapes: it builds nodes, the op that wants a shape asks for
/// the elements, and the nodes that nothing else uses are never reached from the results.
class Tracker {
 public:
  /// The most elements that a tracked tensor has.
  static constexpr std::int64_t capacity = 1024;

  explicit Tracker(Initializers* initializers = nullptr) : initializers_(initializers) {}

  /// The elements in row-major order; null if the shape is too large, or has a symbol.
  const std::vector<Known>* elements(const ir::Value& x);
  /// The caller builds the elements of `x` into the graph, so the initializers behind them are
  /// settings.
  void rely_on(const ir::Value& x);
  /// Whether its elements follow from a float initializer that has axes, and so is likely to train.
  [[nodiscard]] bool follows_from_weights(const ir::Value& x);

  /// For integers and bools that are all known, an equal value made of constants and extents
  /// alone; otherwise `x`. What follows from a float initializer, as a mask may, is left for the
  /// compiler to fold.
  ir::Value simplified(const ir::Value& x);

  KnownArithmetic& arithmetic() { return arithmetic_; }
  [[nodiscard]] const KnownArithmetic& arithmetic() const { return arithmetic_; }

 private:
  struct Tracked {
    std::vector<Known> elements;
    /// The initializers from which any of them is known.
    std::vector<ir::Value> sources = {};
  };

  const Tracked* track(const ir::Value& x, int depth = 0);

  Initializers* initializers_;
  KnownArithmetic arithmetic_;
  std::unordered_map<ir::Value, Tracked> tracked_;
};

}  // namespace plait::onnx
