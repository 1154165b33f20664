#pragma once

// One table of small programs that between them use every op on every dtype that it takes.

#include <functional>
#include <string>
#include <vector>

#include "support/trial.hpp"

namespace plait::test {

/// A family of programs: one for each dtype, with symbolic sizes or with any one of `runs` fixed.
struct OpCase {
  std::string name;
  /// The first is the one that matters most.
  std::vector<DType> dtypes;
  /// The first is the most typical.
  std::vector<Sizes> runs;
  std::function<void(TrialBuilder&, DType)> build;

  [[nodiscard]] Trial symbolic(DType dtype) const;
  [[nodiscard]] Trial fixed(DType dtype, const Sizes& sizes) const;
};

const std::vector<OpCase>& op_cases();

// The parts of the table, and the lists of dtypes that they share.

std::vector<OpCase> elementwise_cases();
std::vector<OpCase> movement_cases();
std::vector<OpCase> reduction_cases();
std::vector<OpCase> contraction_cases();
std::vector<OpCase> quantized_cases();
std::vector<OpCase> window_cases();
std::vector<OpCase> training_cases();
std::vector<OpCase> control_cases();

std::vector<DType> only_f32();
std::vector<DType> float_dtypes();
/// All but bool.
std::vector<DType> number_dtypes();
std::vector<DType> every_dtype();

/// The tolerance for a result that is within `ulps`, or `epsilons` absolutely, in the dtype that
/// `dtype` computes in. f16 and bf16 may then round the other way.
Tolerance within(DType dtype, std::uint64_t ulps, double epsilons = 0);

}  // namespace plait::test
