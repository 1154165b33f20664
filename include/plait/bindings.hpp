#pragma once

// What the Python package needs of tensors beyond the rest of the API. Nothing here is for direct
// use.

#include <plait/array.hpp>
#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>

#include <functional>
#include <vector>

namespace plait::detail {

/// A line of a program that is not in C++. `file` has static storage, or is null for none.
struct ScriptLine {
  const char* file = nullptr;
  int line = 0;
};

/// Wherever `find` gives a line for the calling thread, errors and nodes name that one, and not
/// their `Where`.
PLAIT_API void set_line_finder(ScriptLine (*find)());

/// `make` gives the `RunOptions::should_stop` of each read and jitted call, or null. A call that
/// updates its arguments in place has none, so that they are never left half done.
PLAIT_API void set_stop_maker(std::function<bool()> (*make)());

/// A tensor that shares the memory of `array`, which another library owns. Plait never writes to
/// it, and a `jit` neither packs it ahead nor freezes it without a copy.
PLAIT_API Tensor share_memory(Array array, const std::vector<Axis>& axes);

/// A read without a copy. The elements must not be written to. Nor does Plait, while the array
/// lasts.
PLAIT_API Array shared_elements(const Tensor& x);

}  // namespace plait::detail
