#pragma once

// The meaning of the ops that run something else. Each adds the symbols that it binds to `values`.

#include <plait/array.hpp>

#include <vector>

#include "ir/function.hpp"

namespace plait::reference {

using Arrays = std::vector<Array>;

/// `values` has the symbols of the arguments and of the enclosing functions.
std::vector<Array> run_region(const ir::Function& function, const std::vector<Array>& arguments,
                              sym::Values values);

std::vector<Array> run(const ir::If& op, const ir::Node& node, const std::vector<Array>& operands,
                       sym::Values& values);
std::vector<Array> run(const ir::While& op, const ir::Node& node, std::vector<Array> operands,
                       sym::Values& values);
std::vector<Array> run(const ir::Scan& op, const ir::Node& node, const std::vector<Array>& operands,
                       sym::Values& values);
std::vector<Array> run_custom(const ir::Node& node, const std::vector<Array>& operands,
                              const sym::Values& values);

}  // namespace plait::reference
