#pragma once

#include "ops/context.hpp"

namespace plait::ops {

/// PyTorch's `fold`: adds each column of [batch, channels * kernel..., windows] onto the place from
/// which `window` would have read it. Gives [batch, channels, image...].
Value col_to_im(Context& context, const Value& x, const Shape& image, const ir::Window& window);

}  // namespace plait::ops
