#include "schedule/plan/in_place.hpp"

#include <algorithm>
#include <ranges>

#include "ir/remarks.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule {
namespace {

/// Beyond the one read of its copy.
bool reads_table_again(const Kernel& kernel) {
  return std::ranges::count(kernel.reads, table_of(kernel.root), &Read::value) > 1;
}

bool moves_within_its_table(const Value& update) {
  return std::ranges::count(sources_of(update), table_of(update)) > 0;
}

/// The values that one kernel stores and that may lie anywhere.
std::unordered_set<Value> find_temporaries(const Plan& plan) {
  std::unordered_set<Value> temporaries;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (kernel.kind == KernelKind::host || plan.assembly.wholes.contains(kernel.root)) continue;
    for (const Element& output : kernel.outputs) {
      // The host looks for a scalar that binds a symbol in memory of its own.
      if (output.value.rank() > 0) temporaries.insert(output.value);
    }
  }
  for (const Value& result : plan.function.results()) temporaries.erase(result);
  return temporaries;
}

}  // namespace

void UpdatePlanner::propose(Plan& plan) {
  chains_.clear();
  const std::vector<Value>& results = plan.function.results();
  for (int result = 0; result < std::ssize(results); ++result) {
    std::optional<UpdateChain> chain = find_update_chain(plan.function, results[result]);
    if (!chain || refuted_.contains(results[result])) continue;
    const std::optional<Cache> cache = cache_for(plan, result, *chain);
    if (!cache) continue;
    const auto moving = std::ranges::find_if(chain->updates, moves_within_its_table);
    if (moving != chain->updates.end()) {
      refute(*chain, *moving, "the new entries are a view of the old cache");
    } else if (std::ranges::count(plan.caches, cache->parameter, &Cache::parameter) > 0) {
      refute(*chain, chain->updates.back(), "another output updates the same cache");
    } else {
      plan.caches.push_back(*cache);
      chains_.push_back(std::move(*chain));
    }
  }
}

std::optional<Cache> UpdatePlanner::cache_for(const Plan& plan, int result,
                                              const UpdateChain& chain) const {
  const std::vector<Value>& parameters = plan.function.parameters();
  const auto parameter =
      static_cast<int>(std::ranges::find(parameters, chain.parameter) - parameters.begin());
  Cache cache = {.parameter = parameter, .result = result, .is_in_place = true};
  for (const InPlace& pair : given_up_) {
    if ((pair.parameter == parameter) != (pair.result == result)) return std::nullopt;
    if (pair.result != result) continue;
    cache.is_given_up = true;
    cache.needs_undo = pair.needs_undo;
  }
  if (scope_ == Scope::region && !cache.is_given_up) return std::nullopt;
  const Value& first = chain.updates.back();
  const auto* op = first.as<ir::UpdateSlice>();
  if (op != nullptr && op->drops_rest && first.operand(0) == chain.parameter) {
    cache.growing_axis = op->axis;
  }
  return cache;
}

void UpdatePlanner::refute(const UpdateChain& chain, const Value& update, std::string_view reason) {
  refuted_.insert(chain.updates.front());
  remark(ir::SlowPath::cache_copied, *update.node, reason);
}

std::vector<Value> UpdatePlanner::needed_first(const Plan& plan) const {
  std::unordered_set<Value> updates;
  for (const UpdateChain& chain : chains_) {
    updates.insert(chain.updates.begin(), chain.updates.end());
  }
  std::vector<Value> values;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (updates.contains(kernel.root) && reads_table_again(kernel)) {
      values = ir::joined(std::move(values), sources_of(kernel.root));
    }
  }
  return values;
}

bool UpdatePlanner::put_in_order(Plan& plan, std::span<Kernel> movable,
                                 const Dependencies& dependencies) {
  for (const UpdateChain& chain : chains_) {
    for (const Value& update : chain.updates | std::views::reverse) {
      move_behind_readers(update, table_of(update), movable, dependencies);
    }
  }
  const std::size_t refuted_before = refuted_.size();
  for (const UpdateChain& chain : chains_) {
    for (const Value& update : chain.updates) {
      if (is_last_reader(update, table_of(update), plan.fusion.kernels)) continue;
      refute(chain, update, "the old cache is read again after the update");
    }
  }
  return refuted_.size() == refuted_before;
}

void UpdatePlanner::share_memory(Plan& plan) const {
  for (std::size_t i = 0; i < chains_.size(); ++i) {
    for (const Value& update : chains_[i].updates) {
      plan.cache_updates.emplace(update, plan.caches[i]);
    }
  }
  const std::unordered_set<Value> temporaries = find_temporaries(plan);
  // From the end, so that a series of updates all get the memory of the last.
  for (const Kernel& kernel : plan.fusion.kernels | std::views::reverse) {
    const Value& update = kernel.root;
    if (!is_update(update) || !keeps_its_table(update)) continue;
    const Value table = table_of(update);
    if (temporaries.contains(table) && !plan.overwritten.contains(update) &&
        !reads_table_again(kernel) && is_last_reader(update, table, plan.fusion.kernels)) {
      plan.tables.emplace(table, plan.home_of(update));
    }
  }
}

}  // namespace plait::schedule
