#pragma once

#include <plait/dtype.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

/// How a weight is stored. An i8 has a scale for each output channel, or each row of a table, and
/// an i4 one for each 32 weights of those.
enum class WeightType : std::uint8_t { f16, bf16, i8, i4 };

PLAIT_API std::string_view to_string(WeightType type);

struct Narrowing {
  WeightType weights = WeightType::i8;
  /// Lets matrix products by i8 or i4 weights round their other operand to 8 bits.
  bool int8_activations = false;
};

/// What became of one large weight.
struct NarrowedWeight {
  std::string name;
  std::size_t bytes_before = 0;
  /// With its scales.
  std::size_t bytes_after = 0;
  /// The Euclidean norm of the change in its elements, over that of the elements.
  double error = 0;
  /// Why it has stayed as it was; empty if it has not.
  std::string obstacle = {};
  /// As asked for; but i8 in the place of i4, if its channels are shorter than a block.
  WeightType type = WeightType::i8;
};

struct Narrowed {
  Model model;
  std::vector<NarrowedWeight> weights = {};
  /// As for one weight, over all those that have changed.
  double error = 0;
};

/// Stores the large float weights of products and of gathered tables in fewer bytes. The model's
/// values keep their dtypes. `options` are for the code that converts the weights.
PLAIT_API Narrowed narrow_weights(const Model& model, const Narrowing& narrowing,
                                  const CompileOptions& options = {});
/// The same, for weights of the dtype f16, bf16 or i8.
PLAIT_API Narrowed narrow_weights(const Model& model, DType dtype,
                                  const CompileOptions& options = {});

}  // namespace plait
