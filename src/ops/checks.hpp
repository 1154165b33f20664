#pragma once

// What ops ask of their operands. Each throws `Error`, which says what was expected and what came.

#include <limits>
#include <string_view>

#include "ops/context.hpp"

namespace plait::ops {

void require_rank(const Value& x, int lowest, int highest = std::numeric_limits<int>::max());
/// What cannot be proved now is checked at run time.
void require_shape(Context& context, const Value& x, const Shape& shape, std::string_view what);
void require_length(std::size_t length, std::size_t wanted, std::string_view what);
/// The message is like "softmax of i32[3]: the operand must be a float".
void require_rule(bool holds, std::string_view op, const Values& operands, std::string_view rule);

}  // namespace plait::ops
