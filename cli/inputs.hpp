#pragma once

#include <plait/array.hpp>
#include <plait/model.hpp>

#include <string>
#include <vector>

namespace plait::cli {

/// NumPy's defaults are f64 and, on Windows, i32. This converts such an array for the port of its
/// name that is f32 or i64, and says so.
NamedArrays converted_for(NamedArrays arrays, const std::vector<Port>& ports);

/// Each argument is "NAME=FILE.npy" or "FILE.npz". The arrays are converted as above.
NamedArrays load_inputs(const std::vector<std::string>& arguments, const std::vector<Port>& ports);

}  // namespace plait::cli
