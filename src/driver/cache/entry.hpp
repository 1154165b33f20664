#pragma once

// A compiled function as the bytes of a file. Only the build that wrote an entry has its key, so
// the format has no versions.

#include <string>

#include "driver/run/program.hpp"

namespace plait::driver::cache {

/// `compiled` calls no custom op.
std::string encode(const Compiled& compiled);
Compiled decode(std::string entry);

}  // namespace plait::driver::cache
