#include "schedule/recompute/recompute.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "schedule/host/workspace.hpp"
#include "schedule/recompute/replay.hpp"

namespace plait::schedule {
namespace {

using Marks = ReplayGraph::Marks;

/// The cost of a byte that a plain pass reads and writes again, with some arithmetic.
constexpr double nearly_free_price = 32;
/// Without need, recomputing may take this share of a step's time, if the workspace is large.
constexpr double nearly_free_share = 0.01;
constexpr std::int64_t least_large_workspace = 64 << 20;

/// Residuals whose prices differ by less than this factor go in the order of their layers.
constexpr double price_step = 1.5;
/// To drop a residual may keep a cut's values instead. They serve others too, so at least one part
/// in so many of its bytes counts as saved.
constexpr std::int64_t least_saved_part = 8;

/// The most segments that are tried, and the factor from one count to the next. Shorter segments
/// than a layer keep as much as the backward pass reads anyway.
constexpr double most_segments = 256;
constexpr double segment_step = 1.4;

/// The buffers that cross the narrowest cuts that lie about `spacing` bytes of residuals apart.
Marks crossing_cuts(const ReplayGraph& graph, double spacing) {
  const int turn = graph.turn();
  std::vector<Tenancy> spans;
  std::vector<double> residuals(turn + 1);
  for (const ReplayGraph::Buffer& buffer : graph.buffers()) {
    const int first = buffer.writers.front();
    if (first >= turn) continue;
    if (buffer.is_residual) residuals[first + 1] += static_cast<double>(buffer.bytes);
    spans.push_back({buffer.bytes, first + 1, buffer.last_forward_use});
  }
  std::partial_sum(residuals.begin(), residuals.end(), residuals.begin());
  // A cut lies before the step of its position.
  const std::vector<std::int64_t> widths = live_bytes(spans, turn);

  std::vector<int> cuts = {0};
  while (true) {
    const auto position_at = [&](double share) {
      const double bytes = residuals[cuts.back()] + share * spacing;
      return static_cast<int>(std::ranges::upper_bound(residuals, bytes) - residuals.begin());
    };
    const int first = position_at(0.5);
    if (first >= turn) break;
    const auto end = widths.begin() + std::min(position_at(1.5) + 1, turn);
    cuts.push_back(
        static_cast<int>(std::min_element(widths.begin() + first, end) - widths.begin()));
  }

  Marks crossing;
  for (const ReplayGraph::Buffer& buffer : graph.buffers()) {
    const auto next = std::ranges::upper_bound(cuts, buffer.writers.front());
    crossing.push_back(next != cuts.end() && *next <= buffer.last_forward_use);
  }
  return crossing;
}

/// The residuals that one set of cuts lets go, from the cheapest for its bytes to the dearest.
class Ranking {
 public:
  Ranking(const ReplayGraph& graph, const Marks& crossing)
      : graph_(graph), at_hand_(crossing), taken_(graph.steps().size()) {
    std::vector<int> waiting;
    for (int i = 0; i < std::ssize(graph.buffers()); ++i) {
      const ReplayGraph::Buffer& buffer = graph.buffers()[i];
      is_held_.push_back(buffer.is_residual);
      if (!buffer.is_residual) continue;
      at_hand_[i] = true;
      if (buffer.can_be_replayed && !crossing[i] && buffer.bytes > 0) waiting.push_back(i);
    }
    for (double price = nearly_free_price; !waiting.empty(); price *= price_step) {
      std::erase_if(waiting, [&](int buffer) { return try_to_drop(buffer, price); });
      if (price == nearly_free_price) cheap_count_ = dropped_.size();
    }
  }

  [[nodiscard]] std::size_t size() const { return dropped_.size(); }
  /// Of dropping the first `count`.
  [[nodiscard]] double cost(std::size_t count) const { return costs_[count]; }

  /// How many are each nearly free, and together cost at most `most`.
  [[nodiscard]] std::size_t count_nearly_free(double most) const {
    const std::size_t affordable = std::ranges::upper_bound(costs_, most) - costs_.begin() - 1;
    return std::min(cheap_count_, affordable);
  }

  [[nodiscard]] std::vector<int> sequence(std::size_t count) const {
    Marks kept = at_hand_;
    for (std::size_t i = 0; i < count; ++i) kept[dropped_[i]] = false;
    return graph_.sequence(std::move(kept));
  }

 private:
  bool try_to_drop(int buffer, double price) {
    const std::vector<int> steps = graph_.steps_for(buffer, at_hand_, taken_);
    const std::int64_t bytes = graph_.buffers()[buffer].bytes;
    std::int64_t saved = bytes;
    double cost = 0;
    std::vector<int> sources;
    for (const int step : steps) {
      cost += graph_.steps()[step].cost;
      for (const int used : graph_.steps()[step].uses) {
        const ReplayGraph::Buffer& source = graph_.buffers()[used];
        const bool is_kept_for_this =
            !is_held_[used] && (at_hand_[used] || !source.can_be_replayed);
        if (!is_kept_for_this || std::ranges::count(sources, used) > 0) continue;
        sources.push_back(used);
        saved -= source.bytes;
      }
    }
    if (cost > price * static_cast<double>(std::max(saved, bytes / least_saved_part))) return false;
    for (const int step : steps) taken_[step] = true;
    for (const int source : sources) is_held_[source] = true;
    dropped_.push_back(buffer);
    costs_.push_back(costs_.back() + cost);
    return true;
  }

  const ReplayGraph& graph_;
  /// The residuals, and what crosses the cuts.
  Marks at_hand_;
  /// What the backward pass reads, or the steps that are `taken_` do.
  Marks is_held_;
  std::vector<bool> taken_;
  std::vector<int> dropped_;
  std::vector<double> costs_ = {0};
  std::size_t cheap_count_ = 0;
};

/// A sequence of steps, with the bytes that its values take.
struct Choice {
  std::vector<int> sequence;
  std::int64_t bytes = 0;
  /// Of the steps that it takes twice.
  double cost = 0;
};

std::int64_t with_threads(const Expr& bytes, const Symbol& symbol, int threads) {
  return at_largest(substitute(bytes, {{symbol, threads}}));
}

class Chooser {
 public:
  Chooser(const Block& block, const std::vector<Site>& sites, const Symbol& symbol, int threads)
      : block_(block), graph_(block, sites), symbol_(symbol), threads_(threads) {
    for (const ReplayGraph::Buffer& buffer : graph_.buffers()) {
      if (buffer.is_residual) residual_bytes_ += static_cast<double>(buffer.bytes);
    }
    for (const ReplayGraph::Step& step : graph_.steps()) total_cost_ += step.cost;
  }

  [[nodiscard]] Block choose(std::optional<std::int64_t> budget) const {
    Choice best = {graph_.sequence(Marks(graph_.buffers().size(), true))};
    best.bytes = peak_of(best.sequence);
    if (best.bytes >= least_large_workspace) best = nearly_free(std::move(best));
    Block chosen = block_of(best);
    if (!budget) return chosen;

    // Scratch, regions and the gaps between buffers come on top. They depend little on the choice.
    std::int64_t bytes = workspace_of(chosen);
    std::int64_t target = best.bytes;
    while (bytes > *budget) {
      target = std::min(target, best.bytes) - (bytes - *budget);
      best = cheapest_within(target);
      Block next = block_of(best);
      const std::int64_t next_bytes = workspace_of(next);
      if (best.bytes > target) return next_bytes < bytes ? next : chosen;
      chosen = std::move(next);
      bytes = next_bytes;
    }
    return chosen;
  }

 private:
  [[nodiscard]] std::int64_t peak_of(const std::vector<int>& sequence) const {
    const int count = static_cast<int>(sequence.size());
    return count == 0 ? 0 : std::ranges::max(live_bytes(graph_.tenancies(sequence), count));
  }

  [[nodiscard]] Choice choice_of(const Ranking& ranking, std::size_t count) const {
    std::vector<int> sequence = ranking.sequence(count);
    const std::int64_t bytes = peak_of(sequence);
    return {std::move(sequence), bytes, ranking.cost(count)};
  }

  [[nodiscard]] Ranking ranking_for(double segments) const {
    return {graph_, crossing_cuts(graph_, residual_bytes_ / segments)};
  }

  [[nodiscard]] Choice nearly_free(Choice plain) const {
    const Ranking ranking(graph_, Marks(graph_.buffers().size()));
    Choice choice = choice_of(ranking, ranking.count_nearly_free(nearly_free_share * total_cost_));
    return std::move(choice.bytes < plain.bytes ? choice : plain);
  }

  /// Or else the smallest.
  [[nodiscard]] Choice cheapest_within(std::int64_t target) const {
    const auto key = [&](const Choice& x) { return std::pair(std::max(x.bytes, target), x.cost); };
    std::optional<Choice> best;
    for (const Ranking& ranking : rankings()) {
      const auto is_too_few = [&](std::size_t count) {
        return choice_of(ranking, count).bytes > target;
      };
      const auto counts = std::views::iota(std::size_t{0}, ranking.size());
      const std::size_t count = std::ranges::partition_point(counts, is_too_few) - counts.begin();
      Choice choice = choice_of(ranking, count);
      if (!best || key(choice) < key(*best)) best = std::move(choice);
    }
    return std::move(best).value();
  }

  [[nodiscard]] const std::vector<Ranking>& rankings() const {
    if (!rankings_.empty()) return rankings_;
    for (double segments = most_segments; segments >= 1; segments /= segment_step) {
      rankings_.push_back(ranking_for(segments));
    }
    return rankings_;
  }

  [[nodiscard]] Block block_of(const Choice& choice) const {
    Block block = {block_.function, block_.caches, {}, block_.has_fixed_layout};
    std::vector<bool> is_taken(block_.steps.size());
    for (const int position : choice.sequence) {
      HostStep& step = block.steps.emplace_back(block_.steps[position]);
      // Their symbols are still bound.
      for (KernelLaunch& launch : step.launches) {
        if (is_taken[position]) launch.definitions.clear();
      }
      is_taken[position] = true;
    }
    return block;
  }

  [[nodiscard]] std::int64_t workspace_of(const Block& block) const {
    std::int64_t bytes = 0;
    const WorkspaceLayout layout = lay_out(temporaries_of(block), block.has_fixed_layout);
    for (const Expr& slot : layout.slot_bytes) bytes += with_threads(slot, symbol_, threads_);
    for (const HostStep& step : block.steps) {
      for (const Block& region : step.blocks) bytes += workspace_of(region);
    }
    return bytes;
  }

  const Block& block_;
  ReplayGraph graph_;
  Symbol symbol_;
  int threads_;
  double residual_bytes_ = 0;
  double total_cost_ = 0;
  mutable std::vector<Ranking> rankings_;
};

}  // namespace

Block recomputed(const Block& block, const std::vector<Site>& sites, const Symbol& threads,
                 const Budget& budget) {
  return Chooser(block, sites, threads, budget.threads).choose(budget.bytes);
}

std::int64_t largest_workspace(const Footprint& footprint, int threads) {
  std::int64_t bytes = 0;
  for (const Expr& slot : footprint.slot_bytes) {
    bytes += with_threads(slot, footprint.threads.symbol().value(), threads);
  }
  return bytes;
}

}  // namespace plait::schedule
