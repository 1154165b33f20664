#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace plait::fuzz {

/// Gives `bytes` to the reader "onnx", "plait", "safetensors", "gguf", "numpy" or "expression", and
/// looks at all that it returns. False if it refuses them with an `Error`, as it should refuse any
/// bad input.
bool try_reader(std::string_view reader, std::span<const std::byte> bytes);

}  // namespace plait::fuzz
