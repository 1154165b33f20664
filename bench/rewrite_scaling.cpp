// Whether matching, replacing and ordering take time in proportion to the size of a graph.

#include <plait/plait.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>
#include <stdexcept>

#include "stopwatch.hpp"

namespace {

using namespace plait;
using namespace plait::graph;

constexpr int repeats = 5;
constexpr int nodes_in_a_block = 4;

template <class F>
double least_milliseconds(const F& f) {
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < repeats; ++i) least = std::min(least, milliseconds(f));
  return least;
}

/// One chain, as deep as it can be, each of whose blocks also uses `w`.
Model chain_of(int nodes) {
  const auto chain = [&](Tensor x, const Tensor& w) {
    for (int i = 0; i < nodes; i += nodes_in_a_block) x = tanh(log(exp(x)) * w);
    return x;
  };
  return trace(chain, zeros({8}), zeros({8}));
}

constexpr std::array steps = {"matching", "replacing", "ordering", "consumers"};

std::array<double, steps.size()> time_steps(int nodes) {
  const Model model = chain_of(nodes);
  const Function function(model);
  const Pattern x = any();
  const Pattern w = any();
  const Pattern block = op("mul", w, single_use(op("log", single_use(op("exp", x)))));
  const Pass matching =
      apply_rules({{"decline", block, [](const Match&) { return std::nullopt; }}});
  const Pass replacing =
      apply_rules({{"log_of_exp", block, [=](const Match& match) { return match[x] * match[w]; }}});
  if (std::ssize(Function(replacing(model)).nodes()) != nodes / 2) {
    throw std::logic_error("the rule has not replaced every block");
  }
  const auto list_consumers = [&] {
    const Function fresh(model);
    for (const Node& node : fresh.nodes()) (void)fresh.consumers(node.outputs().front());
  };
  return {least_milliseconds([&] { matching(model); }),
          least_milliseconds([&] { replacing(model); }),
          least_milliseconds([&] { (void)function.with_results(function.results()).nodes(); }),
          least_milliseconds(list_consumers)};
}

}  // namespace

int main() {
  const auto small = time_steps(10'000);
  const auto large = time_steps(100'000);
  std::printf("%-10s %14s %14s %6s\n", "", "10,000 nodes", "100,000 nodes", "ratio");
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::printf("%-10s %11.1f ms %11.1f ms %6.1f\n", steps.at(i), small.at(i), large.at(i),
                large.at(i) / small.at(i));
  }
}
