#pragma once

// The order of kernels, as far as their dependencies leave it open.

#include <functional>
#include <span>
#include <vector>

#include "schedule/plan/dependencies.hpp"

namespace plait::schedule {

/// Moves the kernels for which `is_last` holds to the end. A kernel that only those or the caller
/// need runs as soon as it can, while what it reads is in cache, so that this is freed early: a
/// weight's gradient follows the activation's gradient that it comes from. Where that keeps
/// much alive that need not be, it takes the order of thrifty_order.hpp.
std::vector<Kernel> order_kernels(std::vector<Kernel> kernels, const Dependencies& dependencies,
                                  const std::function<bool(const Kernel&)>& is_last);

/// Whether no kernel reads `table` after that of `update`.
bool is_last_reader(const Value& update, const Value& table, std::span<const Kernel> kernels);

/// Moves the kernel of `update`, and those that depend on it, behind the other readers of `table`.
void move_behind_readers(const Value& update, const Value& table, std::span<Kernel> kernels,
                         const Dependencies& dependencies);

}  // namespace plait::schedule
