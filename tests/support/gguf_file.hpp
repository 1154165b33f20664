#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "formats/gguf/tensors.hpp"

namespace plait::test {

/// Builds the bytes of a GGUF file, right or wrong.
struct GgufBytes {
  GgufBytes(std::uint64_t tensors, std::uint64_t keys, std::uint32_t version = 3) {
    number(version).number(tensors).number(keys);
  }

  template <class T>
  GgufBytes& number(T x) {
    bytes.append(reinterpret_cast<const char*>(&x), sizeof x);
    return *this;
  }
  GgufBytes& text(const std::string& x) {
    number(x.size());
    bytes += x;
    return *this;
  }
  GgufBytes& key(const std::string& name, std::uint32_t type) { return text(name).number(type); }
  GgufBytes& tensor(const std::string& name, const std::vector<std::int64_t>& shape,
                    std::uint32_t type, std::uint64_t offset = 0) {
    text(name).number(static_cast<std::uint32_t>(shape.size()));
    for (std::size_t i = shape.size(); i-- > 0;) number(shape[i]);
    return number(type).number(offset);
  }
  /// Ends the header. The bytes are random, but any float in them is below 2.
  GgufBytes& data(std::size_t size, unsigned seed = 0) {
    bytes.resize((bytes.size() + 31) / 32 * 32);
    std::mt19937 random(seed);
    for (std::size_t i = 0; i < size; ++i) bytes += static_cast<char>(random() & 0xbf);
    return *this;
  }

  std::string bytes = "GGUF";
};

/// A file with one random tensor.
inline std::string gguf_with(const std::string& name, const std::vector<std::int64_t>& shape,
                             std::uint32_t type, unsigned seed = 0) {
  const gguf::TensorType& row = gguf::tensor_type(type);
  const std::int64_t size = Array::view(DType::u8, shape, nullptr).size();
  return GgufBytes(1, 0)
      .tensor(name, shape, type)
      .data(size / row.elements * row.bytes, seed)
      .bytes;
}

}  // namespace plait::test
