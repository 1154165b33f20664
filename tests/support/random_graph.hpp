#pragma once

#include <cstdint>

#include "support/trial.hpp"

namespace plait::test {

/// A graph of movement, elementwise, reduce and contract ops, with shared values and several
/// results. Most have symbolic extents. Every value is a whole number that its dtype holds exactly,
/// so the order of a sum changes nothing and no error can hide in a tolerance.
Trial random_graph(std::uint64_t seed);

}  // namespace plait::test
