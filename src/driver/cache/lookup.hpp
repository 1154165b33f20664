#pragma once

// An entry serves all weights that give the answers that it records. Others get an entry of their
// own, whose key follows from the first one's and from their answers.

#include <functional>
#include <vector>

#include "driver/cache/folder.hpp"
#include "driver/cache/key.hpp"

namespace plait::driver::cache {

struct Found {
  CompiledStages stages;
  bool is_from_cache = false;
};

/// The entry for `key` and `weights`. If there is none, stores what `compile` gives.
Found find_or_compile(const Folder& folder, Key key, const std::vector<Array>& weights,
                      const std::function<CompiledStages()>& compile);

}  // namespace plait::driver::cache
