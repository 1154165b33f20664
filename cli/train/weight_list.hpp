#pragma once

#include <plait/train.hpp>

namespace plait::cli {

/// Lists what trains, and what is left alone.
void print_weights(const Trainer& trainer);

}  // namespace plait::cli
