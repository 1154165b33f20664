#pragma once

// The sizes that the user expects symbols to have. They choose schedules, and limit nothing.

#include <plait/executable.hpp>

#include <vector>

#include "ir/function.hpp"

namespace plait::driver {

/// Throws `Error` if `options` expect a size of a symbol that none of `inputs` has.
void require_expected_symbols(const std::vector<Port>& inputs, const CompileOptions& options);

/// The same function, whose symbols of those names have those sizes as their likely ones.
ir::Function with_expected_sizes(const ir::Function& f, const CompileOptions& options);

}  // namespace plait::driver
