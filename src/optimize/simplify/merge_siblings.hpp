#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Makes one product, with one bias, of those that multiply the same value by constant matrices, as
/// for queries, keys and values:
///
///     x @ a, x @ b   becomes   y = x @ concat(a, b);  y[:, :n], y[:, n:]
///
/// Skips a product that would lose an epilogue by it.
ir::Function merge_siblings(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
