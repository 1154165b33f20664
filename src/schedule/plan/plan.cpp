#include "schedule/plan/plan.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "ir/control/extent_sources.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/plan/in_place.hpp"

namespace plait::schedule {
namespace {

/// OpenCL promises a kernel 1,024 bytes of arguments, and a buffer takes 16. The rest are for the
/// outputs and the extents.
constexpr std::size_t most_gpu_inputs = 40;

using Overwritten = std::unordered_map<Value, Value>;

Value copy_of(const Value& value) {
  const ir::OriginScope scope(value.node->origin());
  return ir::make(ir::Reshape{value.shape()}, {value});
}

void require_valid(const ir::Function& function, const std::vector<InPlace>& pairs) {
  for (const InPlace& pair : pairs) {
    const int parameter = pair.parameter;
    const int result = pair.result;
    if (function.parameters().at(parameter).dtype() != function.results().at(result).dtype() ||
        std::ranges::count(pairs, parameter, &InPlace::parameter) > 1 ||
        std::ranges::count(pairs, result, &InPlace::result) > 1) {
      fail("result {} cannot be written over parameter {}", result, parameter);
    }
  }
}

/// The pairs whose parameter is written over even if the result is no update in place. An update
/// would have to be copied twice for that, so it gets new memory instead, where it can.
std::vector<InPlace> find_overwritable(const ir::Function& function, std::vector<InPlace> pairs,
                                       Scope scope) {
  std::erase_if(pairs, [&](const InPlace& pair) {
    const Value& result = function.results()[pair.result];
    return function.parameters()[pair.parameter].type() != result.type() ||
           (scope == Scope::function && is_update(without_reshapes(result)));
  });
  return pairs;
}

/// Results that kernels can write straight into the caller's memory. One that is given, that comes
/// twice, or whose size is known only once it is there, is copied.
std::vector<Value> writable_results(const ir::Function& function,
                                    const std::vector<InPlace>& pairs) {
  std::vector<Value> results;
  std::unordered_set<Value> seen;
  for (const Value& result : function.results()) {
    const Value source = without_reshapes(result);
    const auto pair = std::ranges::find(pairs, std::ssize(results), &InPlace::result);
    const bool stays = pair != pairs.end() && source == function.parameters()[pair->parameter];
    const bool is_copied =
        !stays && (is_given(source) || has_own_extents(source) || !seen.insert(source).second);
    results.push_back(is_copied ? copy_of(source) : source);
  }
  return results;
}

bool runs_last(const Kernel& kernel, const Plan& plan) {
  return std::ranges::any_of(kernel.outputs, [&](const Element& output) {
    return plan.overwritten.contains(output.value) && !plan.written_early.contains(output.value);
  });
}

/// Whether `kernel` reads the parameters that get overwritten only where it writes them itself.
bool reads_in_step(const Kernel& kernel, const Overwritten& overwritten,
                   const std::unordered_set<Value>& parameters) {
  return std::ranges::all_of(kernel.reads, [&](const Read& read) {
    const auto replaces_it = [&](const Element& output) {
      const auto found = overwritten.find(output.value);
      return found != overwritten.end() && found->second == read.value &&
             read.offset == output.offset();
    };
    return !parameters.contains(read.value) || std::ranges::any_of(kernel.outputs, replaces_it);
  });
}

/// The parameters that are overwritten by kernels that are not free to run last, in any order.
std::unordered_set<Value> find_conflicts(const Plan& plan) {
  std::unordered_set<Value> needed;
  for (const Kernel& kernel : plan.fusion.kernels) {
    for (const Read& read : kernel.reads) needed.insert(read.value);
  }
  for (const ir::NodePtr& binder : plan.function.effects().binders) {
    if (binder->as<ir::ToExtent>() != nullptr) needed.insert(binder->operands().front());
  }
  std::unordered_set<Value> parameters;
  for (const auto& [result, parameter] : plan.overwritten) parameters.insert(parameter);

  std::unordered_set<Value> conflicts;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (!runs_last(kernel, plan)) continue;
    const auto is_needed = [&](const Element& output) { return needed.contains(output.value); };
    if (!kernel.stores_early && !can_fail(kernel) && !is_update(kernel.root) &&
        std::ranges::none_of(kernel.outputs, is_needed) &&
        reads_in_step(kernel, plan.overwritten, parameters)) {
      continue;
    }
    for (const Element& output : kernel.outputs) {
      if (plan.overwritten.contains(output.value)) conflicts.insert(plan.home_of(output.value));
    }
  }
  return conflicts;
}

/// In a plan that is in order: the parameters that are written early, but are still needed then.
std::unordered_set<Value> find_early_conflicts(const Plan& plan) {
  std::unordered_set<Value> conflicts;
  std::unordered_set<Value> read_later;
  for (const Kernel& kernel : plan.fusion.kernels | std::views::reverse) {
    for (const Element& output : kernel.outputs) {
      if (!plan.written_early.contains(output.value)) continue;
      const Value& parameter = plan.overwritten.at(output.value);
      if (read_later.contains(parameter) || kernel.stores_early ||
          stands_alone(*kernel.root.node) || is_update(kernel.root) ||
          !reads_in_step(kernel, plan.overwritten, {parameter})) {
        conflicts.insert(parameter);
      }
    }
    for (const Read& read : kernel.reads) read_later.insert(read.value);
  }
  return conflicts;
}

/// Whether the result of a product would take more memory than all that it reads.
bool outgrows_its_operands(const Value& value) {
  if (value.as<ir::Contract>() == nullptr) return false;
  const auto size = [](const Value& x) { return likely_count(x.type().elements()); };
  return size(value) > size(value.operand(0)) + size(value.operand(1));
}

/// The products and reductions within kernels that run last. There, they would keep all that they
/// read alive until the end. A loop's step may still add a large product to a carried sum.
std::vector<Value> find_late_work(const Plan& plan, Scope scope) {
  std::vector<Value> found;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (!runs_last(kernel, plan)) continue;
    for (const ir::NodePtr& node : kernel.nodes) {
      const Value value = {node, 0};
      if (scope == Scope::region && outgrows_its_operands(value)) continue;
      if (value != kernel.root && (is_anchor(value) || value.as<ir::Reduce>() != nullptr))
        found.push_back(value);
    }
  }
  return found;
}

/// The loops that write a part, or read one, must suit its place in the whole.
void note_places_in_wholes(Kernel& kernel, const Assembly& assembly) {
  if (assembly.wholes.contains(kernel.root)) return;
  if (assembly.corners.contains(kernel.root)) {
    kernel.offsets.push_back(assembly.locate({kernel.root, kernel.index}).offset());
  }
  for (auto& [value, offset] : kernel.reads) {
    if (!offset || !assembly.corners.contains(value)) continue;
    offset = assembly.locate({value, unflatten(value.shape(), *offset)}).offset();
    kernel.offsets.push_back(*offset);
  }
}

/// A plan whose kernels are not yet in their order, and may be in conflict.
Plan draft_plan(const ir::Function& function, const Assembly& assembly,
                const std::vector<Value>& roots, const std::vector<InPlace>& pairs,
                const Options& options, UpdatePlanner& updates) {
  Plan plan = {.function = function, .assembly = assembly, .fast = options.fast};
  if (options.fast) plan.extent_sources = extent_sources(function);
  updates.propose(plan);
  for (const InPlace& pair : pairs) {
    if (std::ranges::count(plan.caches, pair.result, &Cache::result) > 0) continue;
    plan.in_place.push_back(pair);
    const Value& result = function.results()[pair.result];
    if (!is_given(result)) plan.overwritten[result] = function.parameters()[pair.parameter];
  }
  plan.fusion = partition(function, roots, assembly.wholes, options.fuse,
                          options.target.gpu ? std::optional(most_gpu_inputs) : std::nullopt);
  for (Kernel& kernel : plan.fusion.kernels) note_places_in_wholes(kernel, assembly);
  return plan;
}

/// False if an update that was to be in place cannot be.
bool put_in_order(Plan& plan, UpdatePlanner& updates) {
  const Dependencies dependencies(plan.function, plan.fusion, plan.assembly);
  const auto is_last = [&](const Kernel& kernel) { return runs_last(kernel, plan); };
  std::vector<Kernel>& kernels = plan.fusion.kernels;
  kernels = order_kernels(std::move(kernels), dependencies, is_last);
  return updates.put_in_order(plan, {kernels.begin(), std::ranges::find_if(kernels, is_last)},
                              dependencies);
}

/// The caches that are not in place, but that the caller may share all the same.
void add_copied_caches(const ir::Function& given, Plan& plan) {
  const std::vector<Value>& parameters = given.parameters();
  for (int result = 0; result < std::ssize(given.results()); ++result) {
    if (std::ranges::count(plan.caches, result, &Cache::result) > 0) continue;
    for (const CacheSource& source : find_cache_sources(given.results()[result])) {
      const auto position = std::ranges::find(parameters, source.parameter) - parameters.begin();
      plan.caches.push_back({static_cast<int>(position), result});
    }
  }
}

}  // namespace

bool Plan::is_fast(const Kernel& kernel) const {
  const auto decides = [&](const ir::NodePtr& node) { return extent_sources.contains(node.get()); };
  return fast && std::ranges::none_of(kernel.nodes, decides);
}

Value Plan::home_of(const Value& value) const {
  for (const auto* homes : {&overwritten, &tables}) {
    if (const auto found = homes->find(value); found != homes->end()) return found->second;
  }
  return value;
}

Plan make_plan(const ir::Function& given, const Options& options, Scope scope) {
  require_valid(given, options.in_place);
  const std::vector<InPlace> pairs = find_overwritable(given, options.in_place, scope);
  Assembly assembly;
  ir::Function function = scope == Scope::function ? with_appends_as_updates(given) : given;
  if (options.fuse) function = assemble_in_place(function, options.in_place.empty(), assembly);
  std::vector<Value> results = writable_results(function, pairs);
  std::vector<Value> roots = assembly.roots();
  UpdatePlanner updates(options.in_place, scope);
  std::unordered_set<Value> written_early;
  while (true) {
    Plan plan = draft_plan({function.parameters(), results, function.effects()}, assembly, roots,
                           pairs, options, updates);
    plan.written_early = written_early;
    const std::vector<Value> apart =
        ir::joined(find_late_work(plan, scope), updates.needed_first(plan));
    if (!apart.empty()) {
      roots = ir::joined(roots, apart);
      continue;
    }
    std::unordered_set<Value> conflicts = find_conflicts(plan);
    const bool is_in_order = conflicts.empty() && put_in_order(plan, updates);
    if (is_in_order && !written_early.empty()) conflicts = find_early_conflicts(plan);
    if (is_in_order && conflicts.empty()) {
      updates.share_memory(plan);
      if (scope == Scope::function) add_copied_caches(given, plan);
      return plan;
    }
    // A result in conflict is computed apart. Unless a loop can write it there and then, it is
    // copied at the end, which conflicts with nothing. A scalar is always copied, since the host
    // may read its old value at any time.
    for (Value& result : results) {
      if (!conflicts.contains(plan.home_of(result))) continue;
      roots.push_back(result);
      if (scope == Scope::region && result.rank() > 0 && written_early.insert(result).second)
        continue;
      written_early.erase(result);
      result = copy_of(result);
    }
  }
}

}  // namespace plait::schedule
