#pragma once

#include <optional>
#include <unordered_set>

#include "transform/head/head.hpp"

namespace plait::transform {

struct FoundHead {
  Head head;
  /// The nodes that read the logits: the loss, and then any argmax.
  std::vector<ir::NodePtr> readers;
  /// That of the product.
  Origin origin;
};

/// Whether `node` is a cross-entropy with so many rows and classes that fusing it pays.
bool is_large_loss(const ir::Node& node);

/// The head whose logits `loss` reads, a large loss of `f`. Between the two there may be
/// elementwise ops with numbers, biases and values for each row; reshapes and permutes that keep
/// the axis of classes; and slices. Absent if there is anything else, or if any node but one argmax
/// reads those logits too. Gradients are wanted for the values that are `varying`.
std::optional<FoundHead> find_head(const ir::Function& f, const ir::NodePtr& loss,
                                   const std::unordered_set<ir::Value>& varying);

}  // namespace plait::transform
