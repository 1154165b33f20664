#pragma once

// What the graph alone shows of values that are zero, and of gradients that do not exist.

#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// Whether the graph alone shows `value` to be zero: a zero constant, or a movement with zero fill,
/// a negation, a cast, a gather, a sum of such or a choice between them.
bool is_structural_zero(const ir::Value& value);

inline constexpr const char* missing_gradient_kind = "missing_gradient";
/// `x`, marked as what stands for the gradient of an input that no derivative reaches.
ir::Value missing_gradient(const ir::Value& x);

struct Vanishing {
  /// It is a structural zero.
  bool is_zero = false;
  /// It is a missing gradient, perhaps scaled, clamped or summed with other zeros. That is most
  /// likely zero still, but only a run can tell.
  bool is_missing = false;

  bool operator==(const Vanishing&) const = default;
};
using Vanishings = std::vector<Vanishing>;

/// What follows for each result of `f` from what is known of its arguments.
Vanishings vanishing_results(const ir::Function& f, const Vanishings& arguments);

}  // namespace plait::transform
