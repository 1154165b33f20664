#pragma once

#include "tensor/ops/checks.hpp"

namespace plait::test {

inline const Axis a{"a"}, b{"b"}, c{"c"}, d{"d"};

/// Every op that takes tensors, with a loop that says what it gives.
std::vector<TensorCase> tensor_op_cases();
/// Those of them that are in plait/ops/.
std::vector<TensorCase> topic_op_cases();

}  // namespace plait::test
