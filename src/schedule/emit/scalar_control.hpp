#pragma once

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule {

/// Writes a branch or a loop over single elements, as one task for one worker.
Expr emit_scalar_control(KernelWriter& writer);

}  // namespace plait::schedule
