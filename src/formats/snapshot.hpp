#pragma once

// A model's weights are read long after it is loaded: when it is compiled, saved or trained, and
// when a call needs a new variant. By then its files may hold another model, or nothing. So loading
// takes a copy that no one else can reach. held_pages.hpp says how parts of it are freed.

#include <span>

#include "formats/mapped_file.hpp"

namespace plait {

/// The contents of a file as they are now, in memory. Throws `Error` if it has become shorter.
MappedFile snapshot_of(const OpenFile& file);

MappedFile snapshot_of(std::span<const std::byte> bytes);

}  // namespace plait
