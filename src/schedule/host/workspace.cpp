#include "schedule/host/workspace.hpp"

#include <unordered_map>
#include <unordered_set>

#include "schedule/node_traits.hpp"
#include "schedule/plan/offsets.hpp"

namespace plait::schedule {

std::vector<Temporary> temporaries_of(const Block& block) {
  const std::unordered_set<Value> results(block.function.results().begin(),
                                          block.function.results().end());
  const int count = static_cast<int>(block.steps.size());
  std::vector<Temporary> temporaries;
  std::unordered_map<Value, std::size_t> latest;
  const auto keep_until = [&](const Value& value, int position) {
    const auto found = latest.find(value);
    if (found != latest.end()) temporaries[found->second].lifetime.last = position;
  };
  for (int position = 0; position < count; ++position) {
    const HostStep& step = block.steps[position];
    for (const Value& value : step.outputs) {
      if (results.contains(value) || has_own_extents(value)) continue;
      latest[value] = temporaries.size();
      temporaries.push_back({{aligned_bytes(value.type()), position, position}, value});
    }
    for (const Value& value : step.inputs) keep_until(value, position);
    if (step.launches.empty()) continue;
    if (const std::optional<Expr>& bytes = step.launches.front().scratch_bytes) {
      temporaries.push_back({{*bytes, position, position}, std::nullopt});
    }
  }
  for (const ir::NodePtr& binder : block.function.effects().binders) {
    if (binder->as<ir::ToExtent>() != nullptr) keep_until(binder->operands().front(), count);
  }
  return temporaries;
}

WorkspaceLayout lay_out(const std::vector<Temporary>& temporaries, bool is_fixed) {
  std::vector<Tenancy> fixed;
  std::vector<Lifetime> others;
  std::vector<std::size_t> fixed_positions;
  std::vector<std::size_t> other_positions;
  for (std::size_t i = 0; i < temporaries.size(); ++i) {
    const auto& [lifetime, value] = temporaries[i];
    // Scratch grows with the threads, whose bound is far above their number.
    if (const auto bound = is_fixed && value ? upper_bound_of(lifetime.bytes) : std::nullopt) {
      fixed.push_back({*bound, lifetime.first, lifetime.last});
      fixed_positions.push_back(i);
    } else {
      others.push_back(lifetime);
      other_positions.push_back(i);
    }
  }
  MemoryPlan plan = plan_memory(others);
  WorkspaceLayout layout = {std::move(plan.slot_bytes), {}};
  layout.places.resize(temporaries.size());
  for (std::size_t i = 0; i < others.size(); ++i)
    layout.places[other_positions[i]] = {plan.slots[i]};
  if (fixed.empty()) return layout;

  const Offsets offsets = assign_offsets(fixed);
  for (std::size_t i = 0; i < fixed.size(); ++i) {
    layout.places[fixed_positions[i]] = {static_cast<int>(layout.slot_bytes.size()),
                                         offsets.starts[i]};
  }
  layout.slot_bytes.emplace_back(offsets.bytes);
  return layout;
}

}  // namespace plait::schedule
