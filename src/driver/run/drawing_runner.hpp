#pragma once

#include "driver/run/runner.hpp"
#include "ops/random.hpp"

namespace plait::driver {

/// The value of `ops::call_keys` for a call that has `number` others before it. In a function
/// that `spans_ranks`, each runs the ops that have no rank for itself, so all get those of rank 0.
Array new_call_keys(std::uint64_t number, bool spans_ranks);

/// Runs `f`, which draws random numbers, with new keys for each call. `keyed` runs it with those as
/// a last argument.
RunnerPtr make_drawing_runner(const ir::Function& f, RunnerPtr keyed,
                              std::shared_ptr<CallCount> calls);

}  // namespace plait::driver
