#pragma once

// Where standard error goes.

#include <cstddef>
#include <optional>

namespace plait::platform {

bool errors_go_to_terminal();

/// Its columns as they are now, if it tells.
std::optional<std::size_t> terminal_width();

}  // namespace plait::platform
