#pragma once

#include "transform/head/head.hpp"

namespace plait::transform {

/// Gives the loss of each row, any argmax, and then for each term whose rows vary the slope of each
/// row's loss with respect to that row of the term.
///
/// It goes through the classes a tile at a time, with a running maximum, as flash attention goes
/// through the keys. A slope is `softmax(logits) @ w - w[target]`, which is summed in the same
/// pass.
Values losses_in_tiles(const Head& head);

}  // namespace plait::transform
