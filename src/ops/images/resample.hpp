#pragma once

// Reading each of some axes at positions that all other axes share.

#include <optional>
#include <string_view>
#include <vector>

#include "ops/types.hpp"

namespace plait::ops {

struct Resampling {
  int axis;
  /// [taps, the new extent], as i64.
  Value positions;
  /// Of that shape. Without them there is one tap, which is copied.
  std::optional<Value> weights = std::nullopt;
};

/// Along one axis, by gathers. A tap whose weight is 0 takes no part, even if it is infinite. The
/// result has the weights' dtype.
Value resample_axis(const Value& x, const Resampling& resampling);

/// Along each in turn; all have weights, or none. It is a composite, so that a pass can take the
/// axes together or in another order.
Value resample(const Value& x, const std::vector<Resampling>& resamplings);

inline constexpr std::string_view resample_kind = "resample";

/// Those of such a composite, whose first operand is `x`. None, if vmap has added an axis.
std::vector<Resampling> resamplings_of(const Values& operands, const AxisList& axes);

}  // namespace plait::ops
