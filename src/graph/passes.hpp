#pragma once

#include <string>
#include <vector>

#include "driver/options.hpp"

namespace plait::graph {

/// `rules` are the names by which `run` can be turned off.
Pass make_pass(driver::Pass run, std::vector<std::string> rules);

}  // namespace plait::graph
