#pragma once

// Routines are compiled many to a file, as LLVM is slow to start, but they are reused one by one.
// Each has a section of its own. To drop one is to empty that section and its relocations, and to
// make its symbol undefined; all indices stay as they are, so nothing else has to be rewritten.

#include <set>
#include <string>
#include <string_view>

namespace plait::backend {

/// A copy of the object `file` that defines only the routines that are among `wanted`. Removes
/// their symbols from `wanted`. Empty if it has none of them.
std::string take_routines(std::string_view file, std::set<std::string>& wanted);

}  // namespace plait::backend
