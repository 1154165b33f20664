#pragma once

// Losses against probabilities, which have the type of the logits.

#include "ops/types.hpp"

namespace plait::ops {

/// `-sum(probabilities * log_softmax(logits))` over `axis`. A class of probability 0 may have a
/// logit of -inf.
Value dense_cross_entropy(const Value& logits, const Value& probabilities, int axis);

/// `-p * log(sigmoid(x)) - (1 - p) * log(1 - sigmoid(x))`, accurate for any finite logit.
Value binary_cross_entropy(const Value& logits, const Value& probabilities);

}  // namespace plait::ops
