#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/mapped_file.hpp"

namespace plait {

using TextMap = std::map<std::string, std::string>;

/// The one name that no tensor can have.
inline constexpr std::string_view metadata_key = "__metadata__";

/// The contents of a safetensors file.
struct Safetensors {
  NamedArrays arrays;
  TextMap metadata;
};

/// Whether `file` starts as one does.
bool is_safetensors(std::span<const std::byte> file);

/// The arrays come in the order of their names. They are views of the file, and other writers may
/// have left them unaligned. `admit` sees the metadata before any tensor is looked at.
Safetensors parse_safetensors(const MappedFile& file,
                              const std::function<void(const TextMap&)>& admit = nullptr);
/// The same for a path, with which its errors start.
Safetensors read_safetensors(const std::filesystem::path& path);

enum class Alignment : std::uint8_t {
  /// Each array is aligned to the size of its elements.
  elements,
  /// Also, one that fills a cache line starts at one. The format allows no holes, so the gaps are
  /// u8 tensors named "padding", "padding_2" and so on.
  buffers,
};

/// The file appears whole or not at all, and equal contents give equal bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                       Alignment alignment = Alignment::elements);

}  // namespace plait
