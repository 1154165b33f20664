#pragma once

// The products of the chain rule. A change of exactly zero passes nothing on, even where the slope
// is infinite or NaN, as on the side that a `select` does not take:
//
//     d * slope   becomes   select(d == 0 || slope == 0, 0, d * slope)
//
// They are composites, whose derivatives and transposes are guarded products again. The derivative
// of the select would be wrong wherever a change merely happens to be zero.

#include <optional>

#include "ir/node.hpp"

namespace plait::transform {

inline constexpr const char* guarded_mul_kind = "guarded_mul";
inline constexpr const char* guarded_div_kind = "guarded_div";

/// Zero where either is.
ir::Value guarded_mul(const ir::Value& change, const ir::Value& slope);
/// Zero where `change` is.
ir::Value guarded_div(const ir::Value& change, const ir::Value& divisor);

/// `mul` or `div` if `node` is one of these.
std::optional<BinaryOp> guarded_op(const ir::Node& node);

}  // namespace plait::transform
