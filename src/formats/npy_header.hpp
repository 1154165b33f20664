#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

/// What every npy file starts with. Two bytes of version and the header's length follow.
inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// How the elements of an npy file are stored.
struct NpyHeader {
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape;
  /// The byte order is not this machine's.
  bool swapped = false;
  /// The first axis varies fastest.
  bool column_major = false;
};

/// Reads the Python dictionary of a header. Throws for a dtype that Plait does not have.
NpyHeader parse_npy_header(std::string_view text);

/// All the bytes that come before the elements in `array`'s npy file.
std::string npy_prefix(const Array& array);

}  // namespace plait
