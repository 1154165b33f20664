#pragma once

// A compiled function as the bytes of a file. Only the build that wrote an entry has its key, so
// the format has no versions.

#include <plait/array.hpp>

#include <optional>
#include <vector>

#include "driver/cache/digest.hpp"
#include "driver/run/program.hpp"
#include "formats/mapped_file.hpp"

namespace plait::driver::cache {

/// Arrays whose bytes make up the entry, but for its seal. The constants are not copied. `compiled`
/// calls no custom op.
std::vector<Array> entry_body(const Compiled& compiled);

/// What follows the body: a hash of it and of the key.
Digest seal_of(std::vector<Bytes> body, const Digest& key);

/// Absent if the file is damaged, or is the entry of another key. The constants are views of it.
std::optional<Compiled> read_entry(const MappedFile& file, const Digest& key);

}  // namespace plait::driver::cache
