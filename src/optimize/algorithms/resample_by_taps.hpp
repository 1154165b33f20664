#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Gives a resize to the CPU's kernel for taps, whose vectors run along an axis that is not
/// resized. With many channels it takes all axes at once, channels last. Otherwise it takes one at
/// a time, and for the last axis the rows stand for the channels:
///
///     resample(x[N, 64, H, W])   becomes   to_nchw(sum_of_taps(to_nhwc(x), rows, columns))
///     resample(x[N, 3, H, W])    becomes   sum_of_taps(transpose(sum_of_taps(x, rows)), columns)
///
/// Skips the nearest pixel of few channels, which is a plain gather.
ir::Function resample_by_taps(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
