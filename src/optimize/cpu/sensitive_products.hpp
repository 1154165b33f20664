#pragma once

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::optimize {

/// The products of `f` for which an error that is small beside their norm is not small enough:
///
///     one_hot(i) @ table                 selects or counts, which f32 does exactly
///     cast(x @ w, i64), floor(x @ w)     6.9999 would become 6
///     sin(x @ w)                         a phase, of which only the last turn matters
///     log((x @ dft)^2 @ filters)         a spectrum, whose faint bins count as much as the others
std::unordered_set<const ir::Node*> sensitive_products(const ir::Function& f);

}  // namespace plait::optimize
