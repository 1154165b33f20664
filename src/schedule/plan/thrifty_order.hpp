#pragma once

// An order of kernels that keeps few bytes alive. In the graph's own order, a backward pass may
// begin with all that it can compute from the forward pass alone, and end with the weights'
// gradients:
//
//     h1 = f(x1);  h2 = f(x2);  d2 = g(h2, d3);  d1 = g(h1, d2);  w2 = x2' d2;  w1 = x1' d1
//
// becomes
//
//     h2 = f(x2);  d2 = g(h2, d3);  w2 = x2' d2;  h1 = f(x1);  d1 = g(h1, d2);  w1 = x1' d1

#include <cstdint>
#include <optional>
#include <vector>

namespace plait::schedule {

/// Kernels and the temporaries between them, each by its number. Kernels are numbered in an order
/// in which they can run.
struct Dataflow {
  struct Task {
    /// The kernels that it waits for.
    std::vector<int> producers;
    std::vector<int> reads;
    std::vector<int> writes;
    /// It stays at the end.
    bool is_last = false;
  };
  struct Buffer {
    std::int64_t bytes = 0;
    std::vector<int> readers;
  };

  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
};

/// Absent unless it needs clearly less memory than `usual`, which is better for the caches.
std::optional<std::vector<int>> thriftier_order(const Dataflow& flow,
                                                const std::vector<int>& usual);

}  // namespace plait::schedule
