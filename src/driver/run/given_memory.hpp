#pragma once

#include <plait/executable.hpp>

#include <vector>

namespace plait::driver {

/// Throws `Error` unless the memory in `options` can serve a call with these arguments and this
/// many results. Whether there is enough of it turns out during the call.
void require_usable_memory(const RunOptions& options, const std::vector<Array>& arguments,
                           std::size_t results);

}  // namespace plait::driver
