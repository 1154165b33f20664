#pragma once

#include "tensor/lazy/history.hpp"

namespace plait::tensor {

/// Gives values to `cells`, none of which is traced, and to the cells upstream that the user holds.
/// The computed cells that it starts from lose their history.
void compute(const Cells& cells);

/// The elements of `x`, which is computed if need be. A narrow tensor does not keep them.
Array elements_of(const Tensor& x, Where where);

}  // namespace plait::tensor
