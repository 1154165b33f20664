#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace plait {

/// What an exporter has told of a weight, beside the graph.
struct Provenance {
  enum class Kind : std::uint8_t { unknown, parameter, constant };

  /// The paths of the nodes that read it, such as "/blocks.0/query/MatMul".
  std::vector<std::string> readers = {};
  Kind kind = Kind::unknown;
};

/// A named constant of a model, and the part that it plays in the graph.
struct Weight {
  std::string name;
  Array value;
  /// The operands of nodes that read its elements.
  int uses = 0;
  /// Whether an optimizer could change it: a float that decides no shape and no quantization, and
  /// is not a statistic of a batch norm. weight_roles.hpp says which of these it should.
  bool is_trainable = false;
  /// Absent for a traced model, and for a .plait file that does not keep it.
  std::optional<Provenance> provenance = std::nullopt;
};

bool have_equal_bits(const Array& a, const Array& b);
/// Whether all elements have the same bits.
bool is_uniform(const Array& array);
/// Whether `array` is filled as layers start out, so that an exporter may have merged several. Any
/// one element is uniform, but only a round number is likely to occur twice by chance.
bool is_freshly_filled(const Array& array);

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
