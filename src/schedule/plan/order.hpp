#pragma once

#include <functional>
#include <vector>

#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

/// Moves the kernels for which `is_last` holds to the end. With `hoist`, a kernel that only those
/// or the caller need runs as soon as it can, while what it reads is in cache, so that this is
/// freed early: a weight's gradient follows the activation's gradient that it comes from.
std::vector<Kernel> order_kernels(std::vector<Kernel> kernels,
                                  const std::function<bool(const Kernel&)>& is_last, bool hoist);

}  // namespace plait::schedule
