#pragma once

// Fuses a cross-entropy over many classes with the product before it, so that the logits never
// exist whole:
//
//     losses = sparse_cross_entropy(x @ w + b, labels)
//
// becomes, for each band of the rows of x,
//
//     for each tile of classes:  sums = add_classes(sums, band @ w[tile] + b[tile], labels)
//     losses = log(sums) ...
//
// An argmax of the same logits joins that loop. Skips a loss with few rows or classes, and logits
// that anything else reads; find_head.hpp says what may lie between the product and the loss.

#include <vector>

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::transform {

/// Whether `f`, or a region within it, has a loss that is large enough to be fused.
bool has_large_loss(const ir::Function& f);

/// For a function that will not be differentiated, and the regions within it.
ir::Function fuse_head_losses(const ir::Function& f, rewrite::Control& control);

/// For a function that goes to `pull_back` next, with these parameters for its `inputs`. Until
/// then, a fused loss is a composite whose rule serves that one derivative and no other.
///
/// The gradients take no product beyond those of the plain loss, unless the head is trained and
/// the losses' cotangents depend on the losses.
ir::Function fuse_head_losses(const ir::Function& f, const std::vector<ir::Value>& inputs);

/// The last step of `pull_back`: replaces those composites by their bodies, so that any derivative
/// may follow. A trained head's losses come from the pass that gives its gradients, if they can.
ir::Function settle_head_losses(ir::Function f);

}  // namespace plait::transform
