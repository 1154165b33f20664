#pragma once

#include <optional>

#include "driver/cache/digest.hpp"
#include "driver/compile.hpp"

namespace plait::driver::cache {

/// Differs between any two targets.
std::string settings_text(const Target& target);

/// A hash of all that decides what `f` compiles to: its graph and weights as they are now, the
/// options, the target and the build of Plait. Absent if the user's own code has a part in that.
std::optional<Digest> key_of(const ir::Function& f, const Options& options);

}  // namespace plait::driver::cache
