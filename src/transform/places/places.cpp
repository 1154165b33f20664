#include "transform/places/places.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "ops/all_reduce.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::transform {

ir::Function put_within(const ir::Function& f, const Place& place,
                        const std::function<bool(const ir::Node&)>& chosen) {
  if (place.device_index < 0 || place.rank.value_or(0) < 0) {
    fail("a place's rank and device index cannot be negative");
  }
  if (place.device_index > 0 && !is_gpu(place.device.value_or(Device::cpu))) {
    fail("a place with a device index needs a GPU as its device");
  }
  return rewrite::rebuild_with_effects(
      f, [&](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects& effects) {
        if (!chosen(*node)) return results_of(node);
        Origin origin = node->origin();
        origin.place = within(origin.place, place);
        const ir::OriginScope scope(origin);
        const ir::NodePtr moved = ir::make_node(node->op(), node->operands());
        if (!symbols_bound_by(*moved).empty()) effects.binders.push_back(moved);
        return results_of(moved);
      });
}

bool has_places(const ir::Function& f) {
  return any_node(f, [](const ir::Node& node) { return node.origin().place != Place{}; });
}

bool involves_ranks(const ir::Function& f) {
  return any_node(
      f, [](const ir::Node& node) { return node.origin().place.rank || ops::is_all_reduce(node); });
}

int ranks_needed(const ir::Function& f) {
  int highest = -1;
  for (const ir::NodePtr& node : f.nodes())
    highest = std::max(highest, node->origin().place.rank.value_or(-1));
  return std::min(highest, std::numeric_limits<int>::max() - 1) + 1;
}

}  // namespace plait::transform
