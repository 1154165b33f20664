#pragma once

// What the name of a cache entry covers:
//
// - the graph, with its labels, its types, its symbols and the constants that are not weights;
// - the options, the target and the build of Plait.
//
// It covers neither the weights' values nor the lines of the user's source. What compiling has
// asked about the weights is in the entry, and lookup.hpp asks it again.

#include <optional>
#include <string>
#include <vector>

#include "driver/cache/digest.hpp"
#include "driver/compile.hpp"
#include "optimize/weights/lift_weights.hpp"

namespace plait::driver::cache {

struct Key {
  Digest digest;
  /// Those that `digest` has only the numbers of; see source_lines.hpp.
  std::vector<std::string> lines;
};

/// Differs between any two targets.
std::string settings_text(const Target& target);

/// `weights` are those of `f`. Absent if the user's own code has a part in what `f` compiles to.
std::optional<Key> key_of(const ir::Function& f, const optimize::StoredWeights& weights,
                          const Options& options);

}  // namespace plait::driver::cache
