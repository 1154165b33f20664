#include "support/random_places.hpp"

#include <gtest/gtest.h>

#include <random>

#include "driver/run/runner.hpp"
#include "reference/interpreter.hpp"
#include "support/random_graph.hpp"
#include "transform/places/places.hpp"

namespace plait::test {

void expect_no_change_from_places(int seed, const std::vector<Place>& places, Device usual) {
  const Trial trial = random_graph(seed);
  std::mt19937 random(seed);
  ir::Function f = trial.function;
  for (const Place& place : places) {
    f = transform::put_within(f, place, [&](const ir::Node&) { return random() % 3 == 0; });
  }
  const driver::RunnerPtr runner =
      driver::make_runner(f, {.device = usual, .precise = true, .cache = false});
  for (const sym::Values& sizes : trial.runs) {
    const std::vector<Array> arguments = trial.arguments(sizes);
    const std::vector<Array> expected = reference::interpret(trial.function, arguments);
    const std::vector<Array> actual = runner->run(arguments, 1, {}, nullptr);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(difference(actual.at(i), expected[i], trial.tolerances[i]), "") << to_string(f);
    }
  }
}

}  // namespace plait::test
