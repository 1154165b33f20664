#pragma once

#include "ir/decomposable/weight_format.hpp"
#include "support/trial.hpp"

namespace plait::test {

struct ScaleBlocks {
  std::int64_t size;
  int axis = 1;
  DType scales = DType::f32;
  /// Of the zero points or offsets, if there are any. Any integer dtype stands for the codes'.
  std::optional<DType> shifts = std::nullopt;
  int activation_bits = 0;
};

/// Random codes. The tables hold small whole numbers, so sums are exact in any order.
ir::Value quantized_weights(TrialBuilder& t, const ir::WeightFormat& format, const ir::Shape& shape,
                            const ScaleBlocks& blocks);

/// Rows of `shape` that 8 bits hold exactly: each 16 neighbours have 127 as their largest
/// magnitude.
ir::Value exact_activations(TrialBuilder& t, const ir::Shape& shape);

}  // namespace plait::test
