#pragma once

#include <functional>
#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// Gives the values that stand for the results of `node`, which is `original` on its operands'
/// stand-ins, and adds their binders and checks to `effects`. An unused result needs none.
using ControlRebuilder = std::function<std::vector<ir::Value>(
    const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects& effects)>;

/// Passes each branch and loop of `f` itself to `rebuilder`, in order.
ir::Function rebuild_control(const ir::Function& f, const ControlRebuilder& rebuilder);

/// The operand of a branch or a loop that the parameter at `position` of its regions stands for.
const ir::Value& operand_for(const ir::Node& node, std::size_t position);
/// Where the captured values start among the parameters of its regions.
std::size_t first_captured_parameter(const ir::Node& node);

}  // namespace plait::optimize
