#pragma once

#include <plait/array.hpp>
#include <plait/model.hpp>

#include <string>
#include <vector>

namespace plait::cli {

/// Each argument is "NAME=FILE.npy" or "FILE.npz".
NamedArrays load_inputs(const std::vector<std::string>& arguments, const std::vector<Port>& ports);

}  // namespace plait::cli
