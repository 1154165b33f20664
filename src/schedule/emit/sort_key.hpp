#pragma once

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule {

/// For a kernel whose anchor is a sort: a u64 that puts the operand's element at `index` in its
/// order. The two zeros share one, and so do all NaNs.
loop::Register sort_key(KernelWriter& writer, const Index& index);

}  // namespace plait::schedule
