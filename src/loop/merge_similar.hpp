#pragma once

#include "loop/program.hpp"

namespace plait::loop {

/// Where many kernels differ only in their offsets, extents and strides, makes those arguments, so
/// that one is compiled for all. The parts of a split, the tables of a recommender and the layers
/// of a dense block have such kernels:
///
///     kernel a(x, y) { y[i] <- x[i + 16] }             kernel a(x, y, n) { y[i] <- x[i + 16*n] }
///     kernel b(x, y) { y[i] <- x[i + 32] }   becomes   launch a(x, y, 1)
///     ...                                              launch a(x, y, 2) ...
///
/// A few similar kernels stay as they are, since constants make for slightly faster code.
void merge_similar_kernels(Program& program);

}  // namespace plait::loop
