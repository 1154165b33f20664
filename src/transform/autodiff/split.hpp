#pragma once

#include "transform/regions.hpp"

namespace plait::transform {

/// Replaces each branch and loop that depends on the parameters `linear` with two: a primal one,
/// which also gives the residuals, and a linear one, which reads them. A bounded `While` becomes
/// scans. Throws `Error` for one with no bound, and for a linear value that changes extent.
ir::Function split(const ir::Function& f, const Values& linear);

}  // namespace plait::transform
