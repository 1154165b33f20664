#include "ir/packed/activation_limits.hpp"

#include <cstdint>
#include <limits>

#include "ir/build.hpp"

namespace plait::ir {

std::vector<Value> activation_limits(const Value& panels) {
  const int groups = panels.rank() - 2;
  const Shape kept = joined(first_of(panels.shape(), groups),
                            {floor_div(panels.shape()[groups], bytes_in_a_group)});
  // [..., group, step, pair, term, column]
  const Value weights = cast(
      reshape(panels, joined(kept, {steps_in_a_group, 2, 2, panels.shape().back()})), DType::i32);
  const auto limit_for = [&](const AxisList& summed) {
    // Activations are not negative, so a sum is furthest from 0 if only one sign's weights count.
    const auto total = [&](BinaryOp side) {
      return reduce(BinaryOp::add, binary(side, weights, like(weights, 0)), summed);
    };
    const Value reach = binary(BinaryOp::max, total(BinaryOp::max), -total(BinaryOp::min));
    const Value worst = reduce(BinaryOp::max, reach, axis_range(groups + 1, reach.rank()));
    const Value limit = like(worst, std::numeric_limits<std::int16_t>::max()) /
                        binary(BinaryOp::max, worst, like(worst, 1));
    return cast(binary(BinaryOp::min, limit, like(limit, std::numeric_limits<std::uint8_t>::max())),
                DType::u8);
  };
  return {limit_for({groups + 1, groups + 3}), limit_for({groups + 3})};
}

}  // namespace plait::ir
