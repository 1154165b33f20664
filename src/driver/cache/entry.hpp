#pragma once

// A compiled function as the bytes of a file. It has no weight, and nothing that follows from one
// but the answers among its facts. Only the build that wrote an entry has its key, so the format
// has no versions.

#include <string>
#include <string_view>
#include <vector>

#include "driver/compile.hpp"

namespace plait::driver::cache {

struct Entry {
  /// They call no custom op.
  CompiledStages stages;
  /// Those of its `Key`.
  std::vector<std::string> lines;
};

std::string encode(const Entry& entry);
Entry decode(std::string_view bytes);

}  // namespace plait::driver::cache
