#pragma once

// Which values are computed ahead, and which are left to their readers:
//
//     pack(permute(w))             is stored, as is anything else that takes work
//     expand(b), iota * 2          are not: they are cheaper to redo than to load
//     x + cast(large f16 weight)   is not: the sum's kernel widens what it loads

#include <cstdint>
#include <unordered_set>
#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// Which kernels can widen a large weight as they read it.
enum class Widening : std::uint8_t {
  /// Those that read each element once: maps, gathers and reductions.
  by_simple_readers,
  by_all_readers,
};

/// Of the nodes that could be computed `ahead`, the last on each way to a result that are worth
/// their memory. They come from the results backwards.
std::vector<ir::Value> worth_storing(const ir::Function& f,
                                     const std::unordered_set<const ir::Node*>& ahead,
                                     Widening widening);

/// The bytes of `x`, at the likely sizes of its symbols.
double stored_bytes(const ir::Value& x);

}  // namespace plait::optimize
