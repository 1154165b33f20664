#include "schedule/plan/order.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>

namespace plait::schedule {
namespace {

/// For each kernel, the kernels whose outputs it depends on, and those that depend on its own.
struct Links {
  std::vector<std::set<int>> producers;
  std::vector<std::set<int>> readers;
};

Links link_kernels(const std::vector<Kernel>& kernels, const Dependencies& dependencies) {
  Links links = {std::vector<std::set<int>>(kernels.size()),
                 std::vector<std::set<int>>(kernels.size())};
  std::unordered_map<Value, int> writers;
  for (int i = 0; i < std::ssize(kernels); ++i) {
    for (const Value& value : dependencies.of(kernels[i])) {
      const auto writer = writers.find(value);
      if (writer == writers.end()) continue;
      links.producers[i].insert(writer->second);
      links.readers[writer->second].insert(i);
    }
    for (const Element& output : kernels[i].outputs) writers[output.value] = i;
  }
  return links;
}

/// How many kernels there are up to and with the last that reads `table`.
std::size_t count_until_unread(const Value& table, std::span<const Kernel> kernels) {
  std::size_t count = kernels.size();
  while (count > 0 && std::ranges::count(kernels[count - 1].reads, table, &Read::value) == 0) {
    --count;
  }
  return count;
}

}  // namespace

std::vector<Kernel> order_kernels(std::vector<Kernel> kernels, const Dependencies& dependencies,
                                  const std::function<bool(const Kernel&)>& is_last) {
  const int count = static_cast<int>(kernels.size());
  const auto [producers, readers] = link_kernels(kernels, dependencies);
  const auto runs_last = [&](int i) { return is_last(kernels[i]); };

  // Each kernel goes after the one that is now at its place; ties keep their order.
  std::vector<int> places(count);
  std::iota(places.begin(), places.end(), 0);
  for (int i = 0; i < count; ++i) {
    if (runs_last(i)) places[i] = count;
    if (runs_last(i) || !std::ranges::all_of(readers[i], runs_last)) continue;

    // A plain map that feeds this kernel alone, such as a packing, moves with it.
    std::vector<int> group = {i};
    int ready = -1;
    for (const int producer : producers[i]) {
      const Kernel& kernel = kernels[producer];
      if (readers[producer].size() > 1 || kernel.anchor || !kernel.steps.empty()) {
        ready = std::max(ready, producer);
        continue;
      }
      group.push_back(producer);
      if (!producers[producer].empty()) ready = std::max(ready, *producers[producer].rbegin());
    }
    for (const int member : group) places[member] = ready;
  }

  std::vector<int> order = ir::axis_range(0, count);
  std::ranges::sort(order, {}, [&](int i) { return std::tuple(places[i], i); });
  std::vector<Kernel> ordered;
  ordered.reserve(count);
  for (const int i : order) ordered.push_back(std::move(kernels[i]));
  return ordered;
}

bool is_last_reader(const Value& update, const Value& table, std::span<const Kernel> kernels) {
  const std::size_t count = count_until_unread(table, kernels);
  return count == 0 || kernels[count - 1].root == update;
}

void move_behind_readers(const Value& update, const Value& table, std::span<Kernel> kernels,
                         const Dependencies& dependencies) {
  if (is_last_reader(update, table, kernels)) return;
  std::unordered_set<Value> late_values;
  const auto is_late = [&](const Value& x) { return late_values.contains(x); };
  const std::span<Kernel> range = kernels.first(count_until_unread(table, kernels));
  std::vector<Kernel> early;
  std::vector<Kernel> late;
  for (Kernel& kernel : range) {
    const bool waits =
        kernel.root == update || std::ranges::any_of(dependencies.of(kernel), is_late);
    if (waits) {
      for (const Element& output : kernel.outputs) late_values.insert(output.value);
    }
    (waits ? late : early).push_back(std::move(kernel));
  }
  std::ranges::move(late, std::ranges::move(early, range.begin()).out);
}

}  // namespace plait::schedule
