#include "ir/weights/repetition.hpp"

#include <algorithm>
#include <numeric>

#include "ir/build.hpp"

namespace plait::ir {
namespace {

using Counts = std::vector<std::int64_t>;

/// How many nodes back a broadcast is looked for.
constexpr int broadcast_reach = 16;

/// Elements are equal if their row-major offsets agree modulo `low` and divided by `high`.
struct IdleDigits {
  std::int64_t low;
  std::int64_t high;
};

std::vector<IdleDigits> idle_digits(const Counts& extents, const Repetition& blocks) {
  std::vector<IdleDigits> found;
  std::int64_t stride = 1;
  for (std::size_t axis = extents.size(); axis-- > 0; stride *= extents[axis]) {
    const std::int64_t high = stride * std::gcd(blocks[axis], extents[axis]);
    if (found.empty() || found.back().high != stride) found.push_back({stride, stride});
    found.back().high = high;
  }
  return found;
}

Repetition after_reshape(const Value& x, const Repetition& blocks) {
  Repetition result(x.rank(), 1);
  const std::optional<Counts> from = static_extents(x.operand(0).shape());
  const std::optional<Counts> to = static_extents(x.shape());
  if (!from || !to || x.type().elements() == 0) return result;
  // An axis that stays whole keeps its blocks, even if the last of them is short.
  std::int64_t before = 1;
  for (std::size_t axis = 0; axis < to->size(); before *= (*to)[axis++]) {
    std::int64_t source_before = 1;
    for (std::size_t source = 0; source < from->size(); source_before *= (*from)[source++]) {
      if (source_before == before && (*from)[source] == (*to)[axis] &&
          blocks[source] != all_along) {
        result[axis] = blocks[source];
      }
    }
  }
  for (const auto [low, high] : idle_digits(*from, blocks)) {
    std::int64_t stride = 1;
    for (std::size_t axis = to->size(); axis-- > 0; stride *= (*to)[axis]) {
      if (stride % low != 0 || high % stride != 0) continue;
      result[axis] = std::max(result[axis], std::gcd(high / stride, (*to)[axis]));
    }
  }
  return result;
}

Repetition after_view(const Value& x, Repetition blocks) {
  if (x.as<Reshape>() != nullptr) return after_reshape(x, blocks);
  if (const auto* op = x.as<Permute>()) return pick(blocks, op->order);
  if (const auto* op = x.as<Slice>()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (blocks[axis] == all_along) continue;
      const std::int64_t start = op->steps[axis] == 1 ? op->starts[axis].constant().value_or(1) : 1;
      blocks[axis] = std::gcd(blocks[axis], start);
    }
  }
  return blocks;
}

Repetition repetition_within(const Value& x, int reach);

Repetition common_within(const std::vector<Value>& values, int reach) {
  Repetition blocks(values.front().rank(), all_along);
  for (const Value& x : values) {
    std::ranges::transform(blocks, repetition_within(x, reach), blocks.begin(),
                           std::gcd<std::int64_t, std::int64_t>);
  }
  return blocks;
}

Repetition repetition_within(const Value& x, int reach) {
  Repetition blocks(x.rank(), 1);
  const auto* concat = x.as<Concat>();
  if (reach > 0 && is_view(x.node->op())) {
    blocks = after_view(x, repetition_within(x.operand(0), reach - 1));
  } else if (reach > 0 && (is_elementwise(x.node->op()) || concat != nullptr)) {
    blocks = common_within(x.node->operands(), reach - 1);
    if (concat != nullptr) blocks[concat->axis] = 1;
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (prove_less_equal(x.shape()[axis], blocks[axis])) blocks[axis] = all_along;
  }
  return blocks;
}

std::optional<Value> element_within(const Value& x, int reach) {
  if (x.type().elements() == 1) return reshape(x, {});
  const bool moves = is_view(x.node->op());
  if (reach == 0 || !(moves || is_elementwise(x.node->op()))) return std::nullopt;
  std::vector<Value> elements;
  for (const Value& operand : x.node->operands()) {
    const std::optional<Value> element = element_within(operand, reach - 1);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return moves ? elements.front() : make(x.node->op(), elements);
}

}  // namespace

Repetition repetition_of(const Value& x) { return repetition_within(x, broadcast_reach); }

Repetition common_repetition(const std::vector<Value>& values) {
  return common_within(values, broadcast_reach);
}

std::optional<Value> repeated_element(const Value& x) { return element_within(x, broadcast_reach); }

}  // namespace plait::ir
