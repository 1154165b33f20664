#pragma once

#include <string>

#include "loop/program.hpp"

namespace plait::schedule::cpu {

/// A helper that convolves one of Winograd's tiles directly, for layers of any size.
///
/// Its buffers are the results, [side, side, features]; scratch, [side + 2, side + 2, channels];
/// one image; and the weights. Its integers are the image's height, width and channels, the
/// features, and the row and column of the tile's first input, which may be in the padding.
loop::Routine direct_tile_routine(const std::string& name, int side, int lanes);

}  // namespace plait::schedule::cpu
