#include "schedule/plan/loop_body.hpp"

#include <optional>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "schedule/index_map.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/plan/updates.hpp"

namespace plait::schedule {
namespace {

/// The elements of `next` after those of `current`, if it starts with them.
std::optional<Value> appended_part(const Value& current, const Value& next) {
  const Value whole = without_reshapes(next);
  const auto* op = whole.as<ir::Concat>();
  if (op == nullptr || whole.node->operands().size() < 2 ||
      without_reshapes(whole.operand(0)) != current ||
      product(ir::first_of(whole.shape(), op->axis)) != 1) {
    return std::nullopt;
  }
  const ir::OriginScope scope(whole.node->origin());
  return ir::concat(ir::rest_of(whole.node->operands(), 1), op->axis);
}

}  // namespace

std::vector<InPlace> LoopBody::in_place() const {
  std::vector<InPlace> pairs;
  for (int i = 0; i < std::ssize(carries); ++i) {
    const bool is_updated =
        carries[i] == Carry::alternating && is_update(without_reshapes(function.results()[i]));
    // A loop works on copies of its first values, which are of no use after a failure.
    if (carries[i] == Carry::in_place || is_updated) pairs.push_back({i, i, false});
  }
  return pairs;
}

LoopBody loop_body_of(const ir::NodePtr& loop) {
  const ir::Function& body = *regions_of(loop->op()).front().second;
  std::vector<Value> results = body.results();
  std::vector<Carry> carries(ir::carried_count(loop->op()), Carry::in_place);
  for (int i = 0; i < std::ssize(carries); ++i) {
    if (!has_own_extents({loop, i})) continue;
    const std::optional<Value> part = appended_part(body.parameters()[i], results[i]);
    carries[i] = part ? Carry::appended : Carry::alternating;
    results[i] = part.value_or(results[i]);
  }
  return {{body.parameters(), results, body.effects()}, carries};
}

}  // namespace plait::schedule
