#pragma once

#include <filesystem>

namespace plait::driver::cache {

/// Earlier releases kept a model's weights with its code, in "KEY.entry", which was "KEY.draft"
/// while it was written. Removes `path` if both its name and its contents are those of such a file,
/// and no process is still writing it.
void remove_if_old_entry(const std::filesystem::path& path);

}  // namespace plait::driver::cache
