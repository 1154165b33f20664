#pragma once

// A block's steps as a forward part and a backward part, and what it takes to compute a value of
// the first again in the second. With `b` dropped:
//
//     a = f(x);  b = g(a);  c = h(b)  |  d = h'(b, c);  e = g'(a, d)
//
// becomes
//
//     a = f(x);  b = g(a);  c = h(b)  |  b = g(a);  d = h'(b, c);  e = g'(a, d)

#include <cstdint>
#include <vector>

#include "schedule/host/host.hpp"
#include "schedule/plan/offsets.hpp"

namespace plait::schedule {

/// Steps go by their positions in the block, and temporaries by their numbers here.
class ReplayGraph {
 public:
  struct Buffer {
    /// At the largest extents.
    std::int64_t bytes = 0;
    /// The parts of a concat have a step each.
    std::vector<int> writers = {};
    int last_forward_use = -1;
    /// The backward part reads it, and the forward part writes it.
    bool is_residual = false;
    /// Taking its writers again, in the backward part, would give the same.
    bool can_be_replayed = true;
  };
  struct Step {
    /// With those that it writes.
    std::vector<int> uses;
    std::vector<int> outputs;
    /// Its time, in that of an arithmetic operation.
    double cost = 0;
  };
  /// For each buffer.
  using Marks = std::vector<bool>;

  ReplayGraph(const Block& block, const std::vector<Site>& sites);

  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  /// The first step of the backward part.
  [[nodiscard]] int turn() const { return turn_; }

  /// The steps that give `buffer` from those that are `at_hand`, in order, less those `taken`.
  [[nodiscard]] std::vector<int> steps_for(int buffer, const Marks& at_hand,
                                           const std::vector<bool>& taken) const;

  /// All the steps, with second ones for what the backward part needs and is not `kept`. No step is
  /// taken more than twice.
  [[nodiscard]] std::vector<int> sequence(Marks kept) const;

  [[nodiscard]] std::vector<Tenancy> tenancies(const std::vector<int>& sequence) const;

 private:
  [[nodiscard]] int find_turn(const std::vector<bool>& is_final) const;
  void mark_what_must_stay(const std::vector<bool>& runs_once, int first_overwrite);

  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  int turn_ = 0;
};

}  // namespace plait::schedule
