#pragma once

#include <plait/custom.h>

#include <memory>

#include "ir/op.hpp"

namespace plait::graph {

/// What calls `function`. Equal arguments give the same pointer for as long as it is held, so that
/// equal nodes are known to be equal, and share their programs.
std::shared_ptr<const ir::Native> native_of(plait_function function, void* context,
                                            const ir::Attributes& attributes);

}  // namespace plait::graph
