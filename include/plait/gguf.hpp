#pragma once

// GGUF, the file format of llama.cpp's models. docs/reference/gguf.md has the types and the limits.

#include <plait/export.hpp>
#include <plait/tensor.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace plait {

/// One value of a file's metadata.
struct PLAIT_API GgufValue {
  /// Whatever their width in the file, floats are doubles, and integers are `int64_t` if they fit.
  std::variant<bool, std::int64_t, std::uint64_t, double, std::string, std::vector<GgufValue>>
      value;

  // Each throws `Error` for a value of another kind. An integer is a number too.

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] const std::vector<GgufValue>& list() const;
};

struct Gguf {
  std::map<std::string, GgufValue> metadata;
  /// Positional, with their axes in row-major order: a linear layer's matrix is [outputs, inputs].
  /// Those of a quantized type, of F16 or of BF16 have the dtype f32, but stay narrow in memory.
  std::map<std::string, Tensor> tensors;
};

/// Reads the whole file, so nothing that happens to it later matters.
PLAIT_API Gguf load_gguf(const std::filesystem::path& path, Where where = Where::current());

}  // namespace plait
