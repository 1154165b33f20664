#pragma once

// The two ends of a trace that is to stand by itself, as those of `jit` and `trace` do.

#include <vector>

#include "tensor/transforms/trace.hpp"

namespace plait::tensor {

/// Stand-ins for `examples`, with a new symbol for the extent of each of the `dynamic` axes.
std::vector<Tensor> dynamic_parameters(Tracer& tracer, const std::vector<Tensor>& examples,
                                       const Names& dynamic);

/// The tensors that were captured become constants, but for those of outer traces.
Closure close_and_freeze(Tracer& tracer, const std::vector<Tensor>& results);

}  // namespace plait::tensor
