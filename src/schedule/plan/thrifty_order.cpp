#include "schedule/plan/thrifty_order.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace plait::schedule {
namespace {

/// Another order must save this much, and this share of the peak.
constexpr double least_saved_bytes = 256 << 10;
constexpr double least_share_of_peak = 1.0 / 12;
/// Or, in a function that updates state, this share of the mean. What a training step keeps past
/// its last need is read cold, and stands in the way of recomputing.
constexpr double least_share_of_mean = 1.0 / 64;

/// A buffer that is read again within so many kernels is not worth freeing sooner.
constexpr int longest_idle = 4;
/// So many kernels may run early to free a buffer. It takes in a few products with their packing.
constexpr std::size_t most_hastened = 24;
/// How often the search goes on from a buffer to those that its readers write.
constexpr int most_hastened_stages = 4;

std::vector<std::size_t> count_readers(const Dataflow& flow) {
  std::vector<std::size_t> counts;
  counts.reserve(flow.buffers.size());
  for (const Dataflow::Buffer& buffer : flow.buffers) counts.push_back(buffer.readers.size());
  return counts;
}

/// The bytes that are alive while the kernels run.
struct Usage {
  double peak = 0;
  double mean = 0;
};

Usage usage_in_order(const Dataflow& flow, const std::vector<int>& order) {
  std::vector<std::size_t> unread = count_readers(flow);
  std::int64_t live = 0;
  Usage usage;
  for (const int task : order) {
    for (const int buffer : flow.tasks[task].writes) live += flow.buffers[buffer].bytes;
    usage.peak = std::max(usage.peak, static_cast<double>(live));
    usage.mean += static_cast<double>(live) / static_cast<double>(order.size());
    for (const int buffer : flow.tasks[task].reads) {
      if (--unread[buffer] == 0) live -= flow.buffers[buffer].bytes;
    }
  }
  return usage;
}

/// Each kernel as late as it can be: its reader first waits for the longest chain that leads to
/// it. Those that run last are left out.
std::vector<int> order_on_demand(const Dataflow& flow) {
  const int count = static_cast<int>(flow.tasks.size());
  std::vector<int> depths(count);
  std::vector<bool> is_awaited(count);
  for (int i = 0; i < count; ++i) {
    for (const int producer : flow.tasks[i].producers) {
      depths[i] = std::max(depths[i], depths[producer] + 1);
      if (!flow.tasks[i].is_last) is_awaited[producer] = true;
    }
  }
  std::vector<int> ends;
  for (int i = 0; i < count; ++i) {
    if (!is_awaited[i] && !flow.tasks[i].is_last) ends.push_back(i);
  }
  std::ranges::sort(ends, std::greater(), [&](int i) { return std::pair(depths[i], i); });

  struct Visit {
    int task;
    bool is_ready = false;
  };
  std::vector<Visit> stack;
  stack.reserve(ends.size());
  for (const int end : ends) stack.push_back({end});
  std::vector<bool> is_seen(count);
  std::vector<int> order;
  while (!stack.empty()) {
    const auto [task, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) order.push_back(task);
    if (is_seen[task]) continue;
    is_seen[task] = true;
    stack.push_back({task, true});
    std::vector<int> producers = flow.tasks[task].producers;
    std::ranges::sort(producers, {}, [&](int i) { return std::pair(depths[i], -i); });
    for (const int producer : producers) stack.push_back({producer});
  }
  return order;
}

/// Follows an order, but runs a few kernels early wherever that frees more than it fills.
class Hastener {
 public:
  Hastener(const Dataflow& flow, const std::vector<int>& order)
      : flow_(flow),
        places_(flow.tasks.size(), static_cast<int>(flow.tasks.size())),
        is_done_(flow.tasks.size()),
        unread_(count_readers(flow)) {
    for (int i = 0; i < std::ssize(order); ++i) places_[order[i]] = i;
    for (const int task : order) {
      if (is_done_[task]) continue;
      run(task);
      for (const auto* buffers : {&flow.tasks[task].reads, &flow.tasks[task].writes}) {
        for (const int buffer : *buffers) {
          if (!idles(buffer, places_[task])) continue;
          for (const int early : group_that_frees(buffer)) run(early);
        }
      }
    }
  }

  [[nodiscard]] std::vector<int> finish() && { return std::move(order_); }

 private:
  void run(int task) {
    order_.push_back(task);
    is_done_[task] = true;
    for (const int buffer : flow_.tasks[task].reads) --unread_[buffer];
  }

  [[nodiscard]] bool idles(int buffer, int now) const {
    return unread_[buffer] > 0 && unread_[buffer] <= most_hastened &&
           std::ranges::all_of(flow_.buffers[buffer].readers, [&](int reader) {
             return is_done_[reader] || places_[reader] > now + longest_idle;
           });
  }

  /// Empty if there is none that gains.
  [[nodiscard]] std::vector<int> group_that_frees(int buffer) const {
    std::vector<int> group;
    std::vector<int> best;
    std::int64_t best_gain = 0;
    std::vector<int> stage = {buffer};
    for (int i = 0; i < most_hastened_stages && !stage.empty(); ++i) {
      const std::size_t first = group.size();
      for (const int next : std::exchange(stage, {})) {
        const std::size_t before = group.size();
        const auto add = [&](int reader) { return try_to_add(reader, group, 1); };
        if (!std::ranges::all_of(flow_.buffers[next].readers, add)) group.resize(before);
      }
      if (const std::int64_t gain = freed_by(group); gain > best_gain) {
        best = group;
        best_gain = gain;
      }
      for (std::size_t j = first; j < group.size(); ++j) {
        const std::vector<int>& writes = flow_.tasks[group[j]].writes;
        stage.insert(stage.end(), writes.begin(), writes.end());
      }
    }
    return best;
  }

  /// Adds `task` after all that it still waits for. `waiting` are to be added after it.
  bool try_to_add(int task, std::vector<int>& group, std::size_t waiting) const {
    if (is_done_[task] || std::ranges::count(group, task) > 0) return true;
    if (flow_.tasks[task].is_last || group.size() + waiting > most_hastened) return false;
    for (const int producer : flow_.tasks[task].producers) {
      if (!try_to_add(producer, group, waiting + 1)) return false;
    }
    group.push_back(task);
    return true;
  }

  [[nodiscard]] std::int64_t freed_by(const std::vector<int>& group) const {
    std::int64_t bytes = 0;
    std::map<int, std::size_t> reads;
    for (const int task : group) {
      for (const int buffer : flow_.tasks[task].writes) bytes -= flow_.buffers[buffer].bytes;
      for (const int buffer : flow_.tasks[task].reads) {
        if (++reads[buffer] == unread_[buffer]) bytes += flow_.buffers[buffer].bytes;
      }
    }
    return bytes;
  }

  const Dataflow& flow_;
  std::vector<int> places_;
  std::vector<bool> is_done_;
  std::vector<std::size_t> unread_;
  std::vector<int> order_;
};

}  // namespace

std::optional<std::vector<int>> thriftier_order(const Dataflow& flow,
                                                const std::vector<int>& usual) {
  const Usage before = usage_in_order(flow, usual);
  if (before.peak <= least_saved_bytes) return std::nullopt;
  std::vector<int> order = Hastener(flow, order_on_demand(flow)).finish();
  for (const int task : usual) {
    if (flow.tasks[task].is_last) order.push_back(task);
  }
  const Usage after = usage_in_order(flow, order);
  const auto saves = [&](double Usage::* measure, double share) {
    return before.*measure - after.*measure >= std::max(least_saved_bytes, share * before.*measure);
  };
  const bool updates_state = flow.tasks[usual.back()].is_last;
  const bool is_better = saves(&Usage::peak, least_share_of_peak) ||
                         (updates_state && saves(&Usage::mean, least_share_of_mean) &&
                          after.peak <= (1 + least_share_of_mean) * before.peak);
  return is_better ? std::optional(std::move(order)) : std::nullopt;
}

}  // namespace plait::schedule
