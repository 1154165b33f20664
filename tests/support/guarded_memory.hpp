#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <vector>

namespace plait::test {

/// The end of a buffer at which the very next byte faults. The other end has less than a page to
/// go.
enum class Guard : std::uint8_t { before, after };

/// An array between two pages that cannot be touched. Its bytes are all ones: NaN, for floats.
Array guarded_array(DType dtype, std::vector<std::int64_t> shape, Guard guard);
std::vector<Array> guarded_copies(const std::vector<Array>& arrays, Guard guard);

}  // namespace plait::test
