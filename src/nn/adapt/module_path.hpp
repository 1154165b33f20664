#pragma once

#include <string>

#include "formats/weight.hpp"

namespace plait::adapt {

/// The path in PyTorch of the module that multiplies by `weight` in the node `label`, as far as the
/// file shows it. Each of these gives "blocks.0.query":
///
///     a weight "blocks.0.query.weight", unless it `is_shared` with an embedding or the like
///     a node "/blocks/blocks.0/query/MatMul"
///     the dynamo exporter's note of that module
///
/// Otherwise it is the weight's name.
std::string module_path(const Weight& weight, const std::string& label, bool is_shared);

}  // namespace plait::adapt
