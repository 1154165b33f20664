#pragma once

#include <set>

#include "loop/program.hpp"

namespace plait::loop {

/// The symbols that a kernel's or a helper's body uses and does not define.
std::set<Symbol> free_symbols(const Block& body);

}  // namespace plait::loop
