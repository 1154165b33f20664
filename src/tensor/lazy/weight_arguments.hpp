#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::tensor {

/// The positions of the parameters that a call of `f` packs for its GEMMs, and that could be packed
/// once instead. They may be reshaped, cast or dequantized first, also in a loop.
///
///     relu(x · w1 + b) · transpose(w2)     has     w1 and w2
///
/// Left out are the `differentiated` ones, which are about to change, and the data that meets
/// weights directly, as `x` does. So a batch that comes again is not taken for a weight.
std::vector<int> weight_arguments(const ir::Function& f, const std::vector<int>& differentiated);

}  // namespace plait::tensor
