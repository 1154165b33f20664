#pragma once

// A model's weights are read long after it is loaded: when it is compiled, saved or trained, and
// when a call needs a new variant. By then its files may hold another model, or nothing. So loading
// takes a copy that no one else can reach.

#include <filesystem>
#include <span>

#include "formats/mapped_file.hpp"

namespace plait {

/// The contents of a file as they are now. A large one is copied to a file without a name, in
/// `$TMPDIR` or else /var/tmp, so that its pages need not stay resident once they are packed; see
/// mapped_pages.hpp. Where no disk has room for that, it is read into memory. Throws as `map_file`.
MappedFile snapshot_of(const std::filesystem::path& path);

/// Always in memory: bytes that the user has kept off the disk stay off it.
MappedFile snapshot_of(std::span<const std::byte> bytes);

}  // namespace plait
