#pragma once

// Messages and profiles quote lines of the user's source, which are no part of the key: an edit
// above a program moves them all, and changes no code. The key numbers them in order of appearance,
// an entry lists the ones that it quotes, and whoever reads it puts their own in the same places.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "driver/run/program.hpp"

namespace plait::driver::cache {

/// `text` with what `change` makes of each "file.cpp:31" that comes before a colon or at the end.
std::string with_lines_changed(std::string_view text,
                               const std::function<std::string(const std::string&)>& change);

/// Makes `compiled` quote each line of `to` where it quoted the same one of `from`.
void move_lines(Compiled& compiled, const std::vector<std::string>& from,
                const std::vector<std::string>& to);

}  // namespace plait::driver::cache
