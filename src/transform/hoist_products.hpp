#pragma once

#include "transform/regions.hpp"

namespace plait::transform {

/// The results of `node`, a `Scan` that binds no symbol. Each product with a captured value and
/// each gather from one, if it waits for no carried value, is done for all steps at once before the
/// scan. In a transpose, that makes the gradient of a weight one product or one scatter after it.
Values hoist_products(const ir::NodePtr& node);

}  // namespace plait::transform
