#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

/// The values in a gzipped IDX file of bytes, the format of MNIST and its kin.
inline std::vector<std::uint8_t> read_idx(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  const auto read = [&](std::size_t count) {
    std::vector<std::uint8_t> bytes(count);
    if (!file || gzfread(bytes.data(), 1, count, file.get()) != count) {
      throw std::runtime_error("cannot read " + path.string());
    }
    return bytes;
  };

  // Three bytes of magic, the rank, an extent for each axis in four big-endian bytes, the values.
  const std::uint8_t rank = read(4).back();
  std::size_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    std::size_t extent = 0;
    for (const std::uint8_t byte : read(4)) extent = extent << 8 | byte;
    count *= extent;
  }
  return read(count);
}
