#pragma once

#include <plait/dtype.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace plait {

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
};

struct Narrowed {
  Model model;
  std::vector<NarrowedWeight> weights = {};
  /// As for one weight, over all those that have changed.
  double error = 0;
};

/// Stores the large float weights of products and of gathered tables as `dtype`: f16, bf16, or i8
/// with a scale for each output channel or row. The model computes in the dtypes that it did
/// before. `options` are for the code that converts the weights.
PLAIT_API Narrowed narrow_weights(const Model& model, DType dtype,
                                  const CompileOptions& options = {});

}  // namespace plait
