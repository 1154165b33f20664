#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace plait {

/// The bytes of an npy file, wherever they are kept.
struct NpySource {
  std::uint64_t remaining = 0;
  /// Fills its argument with the next bytes, or throws. It is never asked for more than remain.
  std::function<void(std::span<std::byte>)> read;
};

/// Gives the array in row-major order and this machine's byte order. Errors name no file.
Array read_npy(NpySource source);

}  // namespace plait
