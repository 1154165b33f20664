#pragma once

#include <plait/array.hpp>

#include <vector>

#include "ir/function.hpp"

namespace plait::reference {

/// Runs `function` one element at a time. This defines what programs mean. The results are new
/// arrays.
std::vector<Array> interpret(const ir::Function& function, const std::vector<Array>& arguments);

/// The results of one node that is not a parameter. A node that binds symbols adds them to
/// `values`.
std::vector<Array> interpret(const ir::Node& node, const std::vector<Array>& operands,
                             sym::Values& values);

}  // namespace plait::reference
