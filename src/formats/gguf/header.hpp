#pragma once

// A GGUF file is its metadata, a list of its tensors, and then their bytes.

#include <plait/gguf.hpp>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/gguf/tensors.hpp"

namespace plait::gguf {

struct Header {
  std::map<std::string, GgufValue> metadata;
  /// Their names differ, and their bytes lie apart within the file.
  std::vector<StoredTensor> tensors;
};

/// Reads no tensor's bytes. Throws `Error` for a file that is broken, or past a limit.
Header parse_header(std::span<const std::byte> file);

}  // namespace plait::gguf
