#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Sinks permutes toward the results, so that those around neighbouring convolutions and pools
/// cancel and the activations between them stay channels-last:
///
///     conv(to_nhwc(relu(to_nchw(conv(x, v)))), w)   becomes   conv(relu(conv(x, v)), w)
///
/// A permute passes elementwise ops, views, pads, concats, gathers and reductions, and a matrix
/// product may absorb it. It stops where passing would add a permute to another operand, unless it
/// takes an image out of the channels-last layout.
ir::Function choose_layouts(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
