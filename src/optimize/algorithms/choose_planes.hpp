#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// Chooses the pools and the convolutions of few channels to a group whose vectors run along the
/// width. That spares channels-first data two transposes, and fills the lanes if channels are few:
///
///     to_nchw(relu(pool(to_nhwc(x))))   becomes   relu(window_on_planes(x))
///
/// It compares the cycles of both kernels, with the transposes that each would need. So an image of
/// many channels stays channels-last between convolutions, and so does a very narrow one.
ir::Function choose_planes(const ir::Function& f, const Target& target, rewrite::Control& control);

}  // namespace plait::optimize
