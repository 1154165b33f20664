#pragma once

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule {

/// i32, or i64 for elements of 64 bits.
DType sort_key_dtype(DType element);

/// Signed integers that rise as the elements of `x` do, or as they fall. The two zeros share one,
/// and so do all NaNs, which are above every number.
loop::Register signed_sort_key(loop::Builder& builder, loop::Register x, bool descending);

/// For a kernel whose anchor is a sort: the key of the operand's element at `index`, as a u64.
loop::Register sort_key(KernelWriter& writer, const Index& index);

}  // namespace plait::schedule
