#include "driver/weights/transposes.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace plait::driver {
namespace {

/// The rows that are walked together, to use whole cache lines of the transpose. More would crowd
/// into the same sets of the cache.
constexpr std::int64_t transposed_rows = 16;

/// Calls `visit` with the offset of each element of `matrix`, that of its place in the transpose,
/// and their size as a constant, until it gives false. Tells whether it never did.
bool all_transposed_places(const Array& matrix, const auto& visit) {
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const auto walk = [&](auto size) {
    for (std::int64_t top = 0; top < rows; top += transposed_rows) {
      const std::int64_t bottom = std::min(top + transposed_rows, rows);
      for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = top; row < bottom; ++row) {
          if (!visit((row * columns + column) * size, (column * rows + row) * size, size)) {
            return false;
          }
        }
      }
    }
    return true;
  };
  switch (byte_size(matrix.dtype())) {
    case 1: return walk(std::integral_constant<int, 1>());
    case 2: return walk(std::integral_constant<int, 2>());
    case 4: return walk(std::integral_constant<int, 4>());
    default: return walk(std::integral_constant<int, 8>());
  }
}

}  // namespace

bool are_transposes(const Array& a, const Array& b) {
  if (a.dtype() != b.dtype() || a.shape()[0] != b.shape()[1] || a.shape()[1] != b.shape()[0]) {
    return false;
  }
  const auto* const own = static_cast<const std::byte*>(a.data());
  const auto* const other = static_cast<const std::byte*>(b.data());
  return all_transposed_places(a, [=](std::int64_t here, std::int64_t there, auto size) {
    return std::memcmp(own + here, other + there, size) == 0;
  });
}

Array transposed(const Array& matrix) {
  Array result = Array::allocate(matrix.dtype(), {matrix.shape()[1], matrix.shape()[0]});
  const auto* const from = static_cast<const std::byte*>(matrix.data());
  auto* const to = static_cast<std::byte*>(result.data());
  all_transposed_places(matrix, [=](std::int64_t here, std::int64_t there, auto size) {
    std::memcpy(to + there, from + here, size);
    return true;
  });
  return result;
}

}  // namespace plait::driver
