#include "schedule/plan/plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/plan/order.hpp"
#include "schedule/plan/patches.hpp"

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
    if (function.parameters().at(parameter).type() != function.results().at(result).type() ||
        std::ranges::count(pairs, parameter, &InPlace::parameter) > 1 ||
        std::ranges::count(pairs, result, &InPlace::result) > 1) {
      fail("result {} cannot be written over parameter {}", result, parameter);
    }
  }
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
    return plan.overwritten.contains(output.value) && !plan.patches.contains(output.value);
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
    if (!kernel.stores_early && !can_fail(kernel) &&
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

/// The products and reductions within kernels that run last. There, they would keep all that they
/// read alive until the end.
std::vector<Value> find_late_work(const Plan& plan) {
  std::vector<Value> found;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (!runs_last(kernel, plan)) continue;
    for (const ir::NodePtr& node : kernel.nodes) {
      const Value value = {node, 0};
      if (value != kernel.root && (is_anchor(value) || value.as<ir::Reduce>() != nullptr))
        found.push_back(value);
    }
  }
  return found;
}

/// A plan whose kernels are not yet in their order, and may be in conflict.
Plan draft_plan(const ir::Function& function, const Assembly& assembly, std::vector<Value> roots,
                const Options& options) {
  Plan plan = {.function = function, .assembly = assembly};
  for (const InPlace& pair : options.in_place) {
    const Value& parameter = function.parameters()[pair.parameter];
    const Value& result = function.results()[pair.result];
    if (!is_given(result)) plan.overwritten[result] = parameter;
    if (!pair.may_patch) continue;
    for (const Value& patch : find_patches(function, parameter, result)) {
      plan.overwritten[patch] = parameter;
      plan.patches.insert(patch);
      roots = ir::joined(std::move(roots), needed_before(patch));
    }
  }
  plan.fusion = partition(function, roots, options.fuse,
                          options.target.gpu ? std::optional(most_gpu_inputs) : std::nullopt);
  // A part's loops must suit its place in the whole.
  for (Kernel& kernel : plan.fusion.kernels) {
    if (!assembly.corners.contains(kernel.root)) continue;
    kernel.offsets.push_back(assembly.locate({kernel.root, kernel.index}).offset());
  }
  return plan;
}

/// Gives the parameters that would still be read after a patch has changed them.
std::unordered_set<Value> put_in_order(Plan& plan) {
  // Kernels do not record which of them wait for a symbol, so none may overtake a binder.
  const bool has_binders = !plan.function.effects().binders.empty();
  const auto is_last = [&](const Kernel& kernel) { return runs_last(kernel, plan); };
  std::vector<Kernel>& kernels = plan.fusion.kernels;
  kernels = order_kernels(std::move(kernels), is_last, !has_binders);
  const std::span<Kernel> movable(kernels.begin(), std::ranges::find_if(kernels, is_last));
  for (const ir::NodePtr& node : plan.function.nodes()) {
    if (plan.patches.contains({node, 0})) delay_patch({node, 0}, movable, has_binders);
  }
  std::unordered_set<Value> conflicts;
  for (const Value& patch : plan.patches) {
    if (!is_last_reader(patch, kernels)) conflicts.insert(plan.home_of(patch));
  }
  return conflicts;
}

}  // namespace

const Value& Plan::home_of(const Value& value) const {
  const auto found = overwritten.find(value);
  return found == overwritten.end() ? value : found->second;
}

Plan make_plan(const ir::Function& given, const Options& options) {
  require_valid(given, options.in_place);
  Assembly assembly;
  const ir::Function function =
      options.fuse ? assemble_in_place(given, options.in_place.empty(), assembly) : given;
  std::vector<Value> results = writable_results(function, options.in_place);
  std::vector<Value> roots = assembly.roots();
  // A result in conflict is computed apart and copied at the end, which conflicts with nothing.
  while (true) {
    Plan plan =
        draft_plan({function.parameters(), results, function.effects()}, assembly, roots, options);
    if (const std::vector<Value> late_work = find_late_work(plan); !late_work.empty()) {
      roots = ir::joined(roots, late_work);
      continue;
    }
    std::unordered_set<Value> conflicts = find_conflicts(plan);
    if (conflicts.empty()) conflicts = put_in_order(plan);
    if (conflicts.empty()) return plan;
    for (Value& result : results) {
      if (conflicts.contains(plan.home_of(result))) result = copy_of(roots.emplace_back(result));
    }
  }
}

}  // namespace plait::schedule
