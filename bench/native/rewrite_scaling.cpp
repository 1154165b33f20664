// Whether matching, replacing and ordering take time in proportion to the size of a graph.

#include <plait/plait.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>
#include <limits>
#include <stdexcept>
#include <vector>

#include "stopwatch.hpp"

namespace {

using namespace plait;
using namespace plait::graph;

constexpr int repeats = 5;
constexpr int nodes_in_a_block = 4;

/// For one of `items`, which take turns.
template <class T, class F>
double least_milliseconds(const std::vector<T>& items, const F& f) {
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < repeats; ++i) {
    least = std::min(least, milliseconds([&] { std::ranges::for_each(items, f); }));
  }
  return least / static_cast<double>(items.size());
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

std::array<double, steps.size()> time_steps(int nodes, int graphs) {
  std::vector<Model> models;
  std::generate_n(std::back_inserter(models), graphs, [&] { return chain_of(nodes); });
  const std::vector<Function> functions(models.begin(), models.end());
  const Pattern x = any();
  const Pattern w = any();
  const Pattern block = op("mul", w, single_use(op("log", single_use(op("exp", x)))));
  const Pass matching =
      apply_rules({{"decline", block, [](const Match&) { return std::nullopt; }}});
  const Pass replacing =
      apply_rules({{"log_of_exp", block, [=](const Match& match) { return match[x] * match[w]; }}});
  if (std::ssize(Function(replacing(models.front())).nodes()) != nodes / 2) {
    throw std::logic_error("the rule has not replaced every block");
  }
  const auto order = [](const Function& f) { (void)f.with_results(f.results()).nodes(); };
  const auto list_consumers = [](const Model& model) {
    const Function fresh(model);
    for (const Node& node : fresh.nodes()) (void)fresh.consumers(node.outputs().front());
  };
  return {least_milliseconds(models, matching), least_milliseconds(models, replacing),
          least_milliseconds(functions, order), least_milliseconds(models, list_consumers)};
}

}  // namespace

// One small graph stays in the CPU's cache from run to run, and the large one cannot. Ten small
// ones that take turns fill as much memory as the large one does.
int main() {
  const auto alone = time_steps(10'000, 1);
  const auto in_turn = time_steps(10'000, 10);
  const auto large = time_steps(100'000, 1);
  std::printf("%-10s %14s %21s %21s\n", "", "100,000 nodes", "10,000, one graph",
              "10,000, ten in turn");
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::printf("%-10s %11.1f ms", steps.at(i), large.at(i));
    for (const double small : {alone.at(i), in_turn.at(i)}) {
      std::printf(" %11.2f ms %5.1fx", small, large.at(i) / small);
    }
    std::printf("\n");
  }
}
