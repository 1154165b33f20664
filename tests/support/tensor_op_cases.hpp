#pragma once

#include "support/tensor_cases.hpp"

namespace plait::test {

/// Every op of plait/ops.hpp that takes tensors, with a loop that says what it gives.
std::vector<TensorCase> tensor_op_cases();

}  // namespace plait::test
