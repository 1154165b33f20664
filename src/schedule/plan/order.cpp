#include "schedule/plan/order.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/plan/thrifty_order.hpp"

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

/// Beyond any memory, and small enough that sums of it do not overflow.
constexpr double most_counted_bytes = 0x1p44;

/// What no kernel reads is a result, whose memory is the same in any order.
Dataflow dataflow_of(const std::vector<Kernel>& kernels, const Links& links,
                     const std::function<bool(const Kernel&)>& is_last) {
  Dataflow flow;
  std::unordered_map<Value, int> writers;
  std::unordered_map<Value, int> numbers;
  for (int i = 0; i < std::ssize(kernels); ++i) {
    flow.tasks.push_back({.producers = {links.producers[i].begin(), links.producers[i].end()},
                          .is_last = is_last(kernels[i])});
    for (const Read& read : kernels[i].reads) {
      const auto writer = writers.find(read.value);
      if (writer == writers.end()) continue;
      const auto [entry, is_new] = numbers.emplace(read.value, flow.buffers.size());
      if (is_new) {
        auto bytes = static_cast<double>(byte_size(read.value.dtype()));
        for (const Expr& extent : read.value.shape()) bytes *= likely_count(extent);
        flow.buffers.push_back(
            {static_cast<std::int64_t>(std::clamp(bytes, 0.0, most_counted_bytes))});
        flow.tasks[writer->second].writes.push_back(entry->second);
      }
      std::vector<int>& readers = flow.buffers[entry->second].readers;
      if (!readers.empty() && readers.back() == i) continue;
      readers.push_back(i);
      flow.tasks[i].reads.push_back(entry->second);
    }
    for (const Element& output : kernels[i].outputs) writers[output.value] = i;
  }
  return flow;
}

/// How many kernels there are up to and with the last that reads `table`.
std::size_t count_until_unread(const Value& table, std::span<const Kernel> kernels) {
  std::size_t count = kernels.size();
  while (count > 0 && std::ranges::count(kernels[count - 1].reads, table, &Read::value) == 0) {
    --count;
  }
  return count;
}

bool rounds_tiles(const Kernel& kernel) {
  return ir::TileRounding::of(*kernel.root.node).has_value();
}

/// An activation that the backward pass needs only for a weight's gradient is best rounded after
/// its last other reader: it is in cache then, and its codes take half the memory until they are
/// read.
std::optional<int> place_to_shrink(int position, std::span<const Kernel> kernels,
                                   const std::set<int>& producers) {
  const Kernel& kernel = kernels[position];
  if (!rounds_tiles(kernel) || kernel.reads.size() != 1) return std::nullopt;
  const Value& source = kernel.reads.front().value;
  if (likely(kernel.root.operand(0).type().elements()) > likely(source.type().elements())) {
    return std::nullopt;
  }
  int place = producers.empty() ? -1 : *producers.rbegin();
  for (int i = place + 1; i < position; ++i) {
    const bool is_reader = std::ranges::count(kernels[i].reads, source, &Read::value) > 0;
    if (is_reader && !rounds_tiles(kernels[i])) place = i;
  }
  return place;
}

}  // namespace

std::vector<Kernel> order_kernels(std::vector<Kernel> kernels, const Dependencies& dependencies,
                                  const std::function<bool(const Kernel&)>& is_last) {
  const int count = static_cast<int>(kernels.size());
  const Links links = link_kernels(kernels, dependencies);
  const auto& [producers, readers] = links;
  const auto runs_last = [&](int i) { return is_last(kernels[i]); };

  // Each kernel goes after the one that is now at its place; ties keep their order.
  std::vector<int> places(count);
  std::iota(places.begin(), places.end(), 0);
  for (int i = 0; i < count; ++i) {
    if (runs_last(i)) places[i] = count;
    if (runs_last(i) || !std::ranges::all_of(readers[i], runs_last)) continue;

    // A plain map that feeds this kernel alone, such as a packing, moves with it. So does the
    // rounding of an operand, with its own maps.
    std::vector<int> group = {i};
    int ready = -1;
    for (std::size_t next = 0; next < group.size(); ++next) {
      const bool takes_maps = next == 0 || rounds_tiles(kernels[group[next]]);
      for (const int producer : producers[group[next]]) {
        const Kernel& kernel = kernels[producer];
        const bool is_own_map =
            readers[producer].size() == 1 && !kernel.anchor && kernel.steps.empty();
        if (takes_maps && (is_own_map || rounds_tiles(kernel))) {
          group.push_back(producer);
        } else {
          ready = std::max(ready, producer);
        }
      }
    }
    for (const int member : group) {
      const int place = place_to_shrink(member, kernels, producers[member]).value_or(ready);
      places[member] = std::min({places[member], place, ready});
    }
  }

  std::vector<int> order = ir::axis_range(0, count);
  std::ranges::sort(order, {}, [&](int i) { return std::tuple(places[i], i); });
  order = thriftier_order(dataflow_of(kernels, links, is_last), order).value_or(order);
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
