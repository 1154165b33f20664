#pragma once

#include "driver/run/runner.hpp"

namespace plait::driver {

/// For a function whose nodes have places. It compiles the parts of this rank.
RunnerPtr make_split_runner(const ir::Function& f, const CompileOptions& options,
                            PackingQueue* queue);

}  // namespace plait::driver
