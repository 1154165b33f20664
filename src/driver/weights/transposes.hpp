#pragma once

#include <plait/array.hpp>

namespace plait::driver {

/// For two matrices: whether one has the bits of the other's transpose.
bool are_transposes(const Array& a, const Array& b);

Array transposed(const Array& matrix);

}  // namespace plait::driver
