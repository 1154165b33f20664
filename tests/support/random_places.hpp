#pragma once

#include <plait/device.hpp>

#include <vector>

namespace plait::test {

/// Deals the nodes of a random graph out among `places`, and holds it against the interpreter.
void expect_no_change_from_places(int seed, const std::vector<Place>& places, Device usual);

}  // namespace plait::test
