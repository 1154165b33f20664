#pragma once

#include <cstdint>

#include "support/trial.hpp"

namespace plait::test {

/// A file cannot hold these.
enum class CFunctions : std::uint8_t { some, none };

/// A graph of any primitives, nested control flow included, with shared values and several results.
/// Most have symbolic extents, and a third give their gradients too. Every value is a whole number
/// that its dtype holds exactly, so the order of a sum changes nothing and no error can hide in a
/// tolerance.
Trial random_graph(std::uint64_t seed, CFunctions c_functions = CFunctions::some);

/// PLAIT_TEST_SEEDS, or else `usual`.
int seed_count(int usual);

}  // namespace plait::test
