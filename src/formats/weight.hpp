#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace plait {

/// A named constant of a model, and the part that it plays in the graph.
struct Weight {
  std::string name;
  Array value;
  /// The operands of nodes that read its elements.
  int uses = 0;
  /// A float of rank 1 or more that decides no shape and no quantization, and is not a statistic of
  /// a batch norm.
  bool is_trainable = false;
};

/// Equal for two arrays that are the same elements in memory.
using ArrayIdentity = std::tuple<const void*, DType, std::vector<std::int64_t>>;
ArrayIdentity identity_of(const Array& array);

/// Tells which constants of a graph are weights.
class WeightIndex {
 public:
  explicit WeightIndex(std::vector<Weight> weights);

  /// The position of the weight that is `value` itself, or else has its `label` and its elements.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& label, const Array& value) const;

 private:
  std::vector<Weight> weights_;
  std::map<std::string, std::size_t> by_name_;
  std::map<ArrayIdentity, std::size_t> by_identity_;
};

}  // namespace plait
