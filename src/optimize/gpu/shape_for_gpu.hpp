#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Puts primitives in the forms that keep a GPU's many items busy. A product that is too thin for
/// tiles becomes a reduction, a long reduction to few results goes in two stages, and a concat of
/// more parts than a kernel can take becomes a tree.
ir::Function shape_for_gpu(const ir::Function& f);

}  // namespace plait::optimize
