#pragma once

#include "ir/function.hpp"

namespace plait::driver {

/// Files of versions 1 and 2 have GroupQueryAttention's cache in primitives, which rewrite all of
/// it:
///
///     scatter(select(iota < starts, pad(past), 0), starts + iota, new)
///
/// becomes `update_slice(past, new, starts)`. Their TensorScatter is a scatter into the past
/// itself, which is in place as it is.
ir::Function raise_cache_updates(const ir::Function& f);

}  // namespace plait::driver
