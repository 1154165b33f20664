#pragma once

// A model may end in the softmax or the sigmoid that a loss takes itself, and more accurately:
//
//     transpose(softmax(x))   has the logits   transpose(x)

#include <cstdint>
#include <optional>

#include "ir/node.hpp"

namespace plait::training {

/// What makes probabilities of logits. A softmax may also be a log-softmax.
enum class Link : std::uint8_t { softmax, sigmoid };

/// What the link has taken, or that as it would be after the moves that follow the link.
struct Logits {
  ir::Value value;
  /// Of a softmax. Absent if that spans several axes, or a reshape has mixed its axis with others.
  std::optional<int> axis;
  /// Whether the model gives the logarithms of the probabilities.
  bool is_log = false;
};

/// Looks through what only moves, casts or rounds the probabilities.
std::optional<Logits> before_final(Link link, const ir::Value& output);

}  // namespace plait::training
