#include "schedule/plan/patches.hpp"

#include <algorithm>

#include "ir/build.hpp"

namespace plait::schedule {
namespace {

Value table_of(const Value& patch) { return without_reshapes(patch.operand(0)); }

/// How many kernels there are up to and with the last that reads the table of `patch`.
std::size_t count_until_table_is_free(const Value& patch, std::span<const Kernel> kernels) {
  const Value table = table_of(patch);
  std::size_t count = kernels.size();
  while (count > 0 && std::ranges::count(kernels[count - 1].reads, table, &Read::value) == 0) {
    --count;
  }
  return count;
}

}  // namespace

std::vector<Value> find_patches(const ir::Function& function, const Value& parameter,
                                const Value& result) {
  std::vector<Value> patches;
  for (Value x = result; x != parameter; x = table_of(x)) {
    if (x.as<ir::Scatter>() == nullptr || std::ranges::count(needed_before(x), table_of(x)) > 0 ||
        (x != result && std::ranges::count(function.results(), x) > 0)) {
      return {};
    }
    patches.push_back(x);
  }
  return patches;
}

std::vector<Value> needed_before(const Value& patch) {
  std::vector<Value> sources;
  for (Value x : ir::rest_of(patch.node->operands(), 1)) {
    while (is_view(x.node->op())) x = Value(x.operand(0));
    if (!ir::uniform_value(x)) sources.push_back(x);
  }
  return sources;
}

void delay_patch(const Value& patch, std::span<Kernel> kernels, bool alone) {
  if (is_last_reader(patch, kernels)) return;
  const std::span<Kernel> range = kernels.first(count_until_table_is_free(patch, kernels));
  std::unordered_set<Value> late_values;
  const auto is_late = [&](const Read& read) { return late_values.contains(read.value); };
  std::vector<Kernel> early;
  std::vector<Kernel> late;
  for (const Kernel& kernel : range) {
    const bool waits = kernel.root == patch || std::ranges::any_of(kernel.reads, is_late);
    (waits ? late : early).push_back(kernel);
    if (!waits) continue;
    for (const Element& output : kernel.outputs) late_values.insert(output.value);
  }
  if (alone && late.size() > 1) return;
  std::ranges::move(late, std::ranges::move(early, range.begin()).out);
}

bool is_last_reader(const Value& patch, std::span<const Kernel> kernels) {
  const std::size_t count = count_until_table_is_free(patch, kernels);
  return count == 0 || kernels[count - 1].root == patch;
}

}  // namespace plait::schedule
