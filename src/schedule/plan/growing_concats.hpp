#pragma once

// In a dense block each layer reads the results of all before it, so each concat is the last one
// with one more part.

#include <unordered_map>

#include "ir/function.hpp"
#include "rewrite/uses.hpp"

namespace plait::schedule {

/// Has each concat of a long series start from the one before it:
///
///     p = concat(a, b, c)                  p = concat(a, b, c)
///     q = concat(a, b, c, d)   becomes     q = concat(p, d)
ir::Function nest_growing_concats(const ir::Function& function);

/// For each concat of a series whose concats can all lie within the last one's memory: the next of
/// the series, or null for the last. Only elementwise ops may read the others, since those follow
/// any strides.
std::unordered_map<const ir::Node*, const ir::Node*> find_growing_in_place(
    const ir::Function& function, const rewrite::Uses& uses);

}  // namespace plait::schedule
