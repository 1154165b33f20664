#pragma once

#include <plait/model.hpp>

#include <functional>
#include <string>
#include <vector>

#include "ir/function.hpp"

namespace plait::dot {

/// The nodes of each kernel of one function, in the order of launch.
using Kernels = std::vector<std::vector<ir::NodePtr>>;
using Cut = std::function<Kernels(const ir::Function&)>;

/// A drawing for Graphviz, with a box for each node that does work. Constants are lines in the
/// boxes that read them, and views are notes on edges. Regions, and the kernels that `cut` makes of
/// each function, are clusters.
std::string draw(const ir::Function& function, const std::vector<Port>& inputs,
                 const std::vector<Port>& outputs, const Cut& cut = nullptr);

}  // namespace plait::dot
