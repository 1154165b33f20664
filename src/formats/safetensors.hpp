#pragma once

#include <plait/array.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace plait {

/// The contents of a safetensors file.
struct Safetensors {
  NamedArrays arrays;
  std::map<std::string, std::string> metadata;
};

/// The arrays come in the order of their names. They are views of the mapped file, and other
/// writers may have left them unaligned. Failures throw an `Error` that starts with the path.
Safetensors read_safetensors(const std::filesystem::path& path);

/// The file appears whole or not at all, and equal contents give equal bytes. Each array is aligned
/// to the size of its elements.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace plait
