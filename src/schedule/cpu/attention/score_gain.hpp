#pragma once

#include "ir/decomposable/attention.hpp"

namespace plait::schedule::cpu {

/// The most that the op's `score_mod` can magnify an error of the product; infinite if its formula
/// does not show that.
///
///     x / 8 + bias   has 1/8;   30 * tanh(x / 30)   has 1;   x * temperature   has none
double score_gain(const ir::Attention& op);

}  // namespace plait::schedule::cpu
