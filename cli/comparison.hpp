#pragma once

#include <plait/array.hpp>

#include <string>

namespace plait::cli {

/// A float agrees if it is within `absolute + relative * abs(expected)` of the expected value.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-5;
};

struct Comparison {
  /// The largest absolute difference. Infinite if the types differ, or a NaN meets a number.
  double worst_error = 0;
  /// How the arrays disagree; empty if they agree.
  std::string complaint;
};

/// Dtypes, shapes, integers and infinities must be equal. NaN agrees with NaN.
Comparison compare(const Array& actual, const Array& expected, Tolerance tolerance);

}  // namespace plait::cli
