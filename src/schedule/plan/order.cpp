#include "schedule/plan/order.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>

namespace plait::schedule {
namespace {

/// For each kernel, the kernels whose outputs it reads, and those that read its own.
struct Links {
  std::vector<std::set<int>> producers;
  std::vector<std::set<int>> readers;
};

Links link_kernels(const std::vector<Kernel>& kernels) {
  Links links = {std::vector<std::set<int>>(kernels.size()),
                 std::vector<std::set<int>>(kernels.size())};
  std::unordered_map<Value, int> writers;
  for (int i = 0; i < std::ssize(kernels); ++i) {
    for (const Read& read : kernels[i].reads) {
      const auto writer = writers.find(read.value);
      if (writer == writers.end()) continue;
      links.producers[i].insert(writer->second);
      links.readers[writer->second].insert(i);
    }
    for (const Element& output : kernels[i].outputs) writers[output.value] = i;
  }
  return links;
}

}  // namespace

std::vector<Kernel> order_kernels(std::vector<Kernel> kernels,
                                  const std::function<bool(const Kernel&)>& is_last, bool hoist) {
  const int count = static_cast<int>(kernels.size());
  const auto [producers, readers] = link_kernels(kernels);
  const auto runs_last = [&](int i) { return is_last(kernels[i]); };

  // Each kernel goes after the one that is now at its place; ties keep their order.
  std::vector<int> places(count);
  std::iota(places.begin(), places.end(), 0);
  for (int i = 0; i < count; ++i) {
    if (runs_last(i)) places[i] = count;
    if (runs_last(i) || !hoist || !std::ranges::all_of(readers[i], runs_last)) continue;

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

}  // namespace plait::schedule
