#pragma once

// A patch is a scatter that writes into the memory of its table, and so costs only its updates.

#include <span>
#include <vector>

#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

/// The scatters that lead from `parameter` to `result`, if nothing else does and they could all be
/// patches; otherwise none.
std::vector<Value> find_patches(const ir::Function& function, const Value& parameter,
                                const Value& result);

/// The sources of its indices and updates, which may come from the table that it changes.
std::vector<Value> needed_before(const Value& patch);

/// Moves the kernel of `patch`, and those that need it, behind the other readers of its table. With
/// `alone`, no other kernel may move.
void delay_patch(const Value& patch, std::span<Kernel> kernels, bool alone);

/// Whether no kernel reads the table after `patch` has changed it.
bool is_last_reader(const Value& patch, std::span<const Kernel> kernels);

}  // namespace plait::schedule
