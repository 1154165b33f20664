#pragma once

#include <plait/train.hpp>

namespace plait::cli {

/// Lists what trains, and what is left alone. Many adapters get a line for each kind.
void print_weights(const Trainer& trainer, bool is_lora);

}  // namespace plait::cli
