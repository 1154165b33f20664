#pragma once

#include <vector>

#include "driver/kv_cache/spare_room.hpp"
#include "driver/run/runner.hpp"

namespace plait::driver {

/// A runner for a function with `parameters`, from one for what `with_spare_room` makes of it. Each
/// result that grows lies in a `CacheBuffer`,
/// and a call that gets it back writes behind it. Gives `inner` if none grows.
RunnerPtr make_growing_runner(const std::vector<ir::Value>& parameters, std::vector<Growth> growths,
                              RunnerPtr inner);

}  // namespace plait::driver
