#pragma once

// Which kernels can round their own results to block-scaled integers. A block must be whole within
// one task, so its elements have to be neighbours in the order in which the generator works.

#include <optional>

#include "schedule/fusion/access.hpp"
#include "schedule/product.hpp"

namespace plait::schedule {

/// Whether `anchor`, which `access` reads, can have rounding to blocks of `size` as its epilogue.
bool can_round_in_epilogue(const Value& anchor, const Access& access, std::int64_t size);

/// The fewest columns that are whole panels and whole blocks of `size`, or else all the panels.
/// A task of the product takes a multiple of them. Absent if they are too many for one task.
std::optional<std::int64_t> columns_rounded_together(const Product& product, std::int64_t size);

}  // namespace plait::schedule
