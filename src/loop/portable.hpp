#pragma once

// A routine apart from its program. Two things in its body are the program's choice: the positions
// of the helpers that it calls, and its failure codes. Machine code depends on neither, so that
// another program can use it: helpers are called by name, and a launch passes the first code.

#include <functional>
#include <optional>
#include <string>

#include "loop/program.hpp"

namespace plait::loop {

/// The least code of the routine's `Fail`s; absent if it has none.
std::optional<int> first_failure(const Routine& routine);

/// Equal only for routines, of any programs, that one piece of machine code serves. Failure codes
/// count from the first, and `helper` names the routine at a position.
std::string portable_text(const Routine& routine, const std::function<std::string(int)>& helper);

}  // namespace plait::loop
