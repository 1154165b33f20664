#pragma once

// What broadcasts leave to be known of a value: where its elements must be equal.

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// For each axis, a block size: moving within a block of that many positions, counted from the
/// start, leads to an equal element. 1 says nothing.
using Repetition = std::vector<std::int64_t>;
/// The size for an axis that is one block. Every other size divides it.
inline constexpr std::int64_t all_along = 0;

Repetition repetition_of(const Value& x);
/// What holds for each of `values`, which have one rank.
Repetition common_repetition(const std::vector<Value>& values);

/// The value of rank 0 that every element of `x` is, if that is evident.
std::optional<Value> repeated_element(const Value& x);

}  // namespace plait::ir
