#pragma once

#include <plait/array.hpp>

#include <vector>

#include "ir/function.hpp"

namespace plait::ir {

/// The values that `arguments` give to the symbols of `parameters`. Throws `Error`, with what was
/// expected and what came, for a wrong count, dtype, rank or extent. A scalar may come with axes
/// of extent 1.
sym::Values bind_arguments(const std::vector<Value>& parameters,
                           const std::vector<Array>& arguments);

std::vector<std::int64_t> evaluate(const Shape& shape, const sym::Values& values);

}  // namespace plait::ir
