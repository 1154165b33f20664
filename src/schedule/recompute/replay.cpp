#include "schedule/recompute/replay.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "schedule/host/workspace.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule {
namespace {

/// A core does about so many operations in the time that a byte takes to or from main memory.
constexpr double operations_per_byte = 10;

double cost_of(const HostStep& step, const std::vector<Site>& sites) {
  double bytes = 0;
  for (const Value& x : step.inputs)
    bytes += static_cast<double>(at_largest(exact_bytes(x.type())));
  // The bound of a large count is no size, so it is scaled down to one.
  constexpr std::int64_t unit = 1 << 16;
  const Expr& operations = sites[step.site].operations;
  const double count = operations.constant()
                           ? likely_count(operations)
                           : static_cast<double>(at_largest(floor_div(operations, unit))) * unit;
  return count + operations_per_byte * bytes;
}

}  // namespace

ReplayGraph::ReplayGraph(const Block& block, const std::vector<Site>& sites) {
  std::unordered_map<Value, int> numbers;
  for (const auto& [lifetime, value] : temporaries_of(block)) {
    if (!value) continue;
    numbers.emplace(*value, buffers_.size());
    buffers_.push_back({at_largest(lifetime.bytes)});
  }
  const auto is_temporary = [&](const Value& x) { return numbers.contains(x); };
  const auto numbers_of = [&](const std::vector<Value>& values) {
    std::set<int> found;
    for (const Value& x : values) {
      if (is_temporary(x)) found.insert(numbers.at(x));
    }
    return std::vector(found.begin(), found.end());
  };
  std::unordered_set<Value> tables;
  for (const HostStep& step : block.steps) {
    if (!step.table) continue;
    tables.insert(step.table->home);
    if (step.table->cache) tables.insert(*step.table->cache);
  }

  const int count = static_cast<int>(block.steps.size());
  std::vector<bool> runs_once;
  std::vector<bool> is_final;
  int first_overwrite = count;
  for (int i = 0; i < count; ++i) {
    const HostStep& step = block.steps[i];
    steps_.push_back({numbers_of(ir::joined(step.inputs, step.written)), numbers_of(step.outputs),
                      cost_of(step, sites)});
    for (const int buffer : numbers_of(step.written)) buffers_[buffer].writers.push_back(i);
    // A table may have changed since, and a custom op may talk to other ranks.
    const auto is_table = [&](const Value& x) { return tables.contains(x); };
    runs_once.push_back(step.node || step.table || std::ranges::any_of(step.inputs, is_table) ||
                        !std::ranges::all_of(step.written, is_temporary));
    is_final.push_back(std::ranges::none_of(step.written, is_temporary));
    if (!step.table && std::ranges::any_of(step.written, is_given)) {
      first_overwrite = std::min(first_overwrite, i);
    }
  }
  turn_ = find_turn(is_final);
  mark_what_must_stay(runs_once, first_overwrite);
}

/// Where the most is alive, gradients aside: those wait for the steps that give the results.
int ReplayGraph::find_turn(const std::vector<bool>& is_final) const {
  std::vector<int> all(steps_.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Tenancy> kept = tenancies(all);
  std::erase_if(kept, [&](const Tenancy& x) { return is_final[x.last]; });
  const std::vector<std::int64_t> live = live_bytes(kept, static_cast<int>(all.size()));
  return static_cast<int>(std::ranges::max_element(live) - live.begin());
}

void ReplayGraph::mark_what_must_stay(const std::vector<bool>& runs_once, int first_overwrite) {
  for (int i = 0; i < std::ssize(steps_); ++i) {
    for (const int number : steps_[i].uses) {
      Buffer& buffer = buffers_[number];
      if (i < turn_) buffer.last_forward_use = i;
      if (i >= turn_ && buffer.writers.front() < turn_) buffer.is_residual = true;
      // By then, the parameters that it came from have new values.
      if (i >= first_overwrite) buffer.can_be_replayed = false;
    }
  }
  // A step that is taken again writes all that it wrote before.
  const auto is_stuck = [&](int writer) {
    return writer >= turn_ || runs_once[writer] ||
           std::ranges::any_of(steps_[writer].uses, [&](int number) {
             const Buffer& other = buffers_[number];
             return !other.can_be_replayed && std::ranges::count(other.writers, writer) > 0;
           });
  };
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (Buffer& buffer : buffers_) {
      if (!buffer.can_be_replayed || std::ranges::none_of(buffer.writers, is_stuck)) continue;
      buffer.can_be_replayed = false;
      has_changed = true;
    }
  }
}

std::vector<int> ReplayGraph::steps_for(int buffer, const Marks& at_hand,
                                        const std::vector<bool>& taken) const {
  std::set<int> found;
  std::vector<int> wanted = {buffer};
  while (!wanted.empty()) {
    const Buffer& next = buffers_[wanted.back()];
    wanted.pop_back();
    for (const int writer : next.writers) {
      if (taken[writer] || !found.insert(writer).second) continue;
      for (const int number : steps_[writer].uses) {
        // What it writes gets new memory, so all the other parts of that are needed too.
        const Buffer& used = buffers_[number];
        const bool is_written = std::ranges::count(used.writers, writer) > 0;
        if (is_written || (!at_hand[number] && used.can_be_replayed)) wanted.push_back(number);
      }
    }
  }
  return {found.begin(), found.end()};
}

std::vector<int> ReplayGraph::sequence(Marks kept) const {
  std::vector<int> all(turn_);
  std::iota(all.begin(), all.end(), 0);
  std::vector<bool> taken(steps_.size());
  for (int i = turn_; i < std::ssize(steps_); ++i) {
    for (const int number : steps_[i].uses) {
      if (kept[number] || !buffers_[number].can_be_replayed) continue;
      for (const int step : steps_for(number, kept, taken)) {
        all.push_back(step);
        taken[step] = true;
      }
      kept[number] = true;
    }
    all.push_back(i);
  }
  return all;
}

std::vector<Tenancy> ReplayGraph::tenancies(const std::vector<int>& sequence) const {
  std::vector<Tenancy> all;
  std::vector<std::size_t> latest(buffers_.size());
  for (int position = 0; position < std::ssize(sequence); ++position) {
    const Step& step = steps_[sequence[position]];
    for (const int number : step.outputs) {
      latest[number] = all.size();
      all.push_back({buffers_[number].bytes, position, position});
    }
    for (const int number : step.uses) all[latest[number]].last = position;
  }
  return all;
}

}  // namespace plait::schedule
