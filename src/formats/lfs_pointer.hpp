#pragma once

// A repository that is cloned without Git LFS has a few lines of text in each large file's place.

#include <cstddef>
#include <span>
#include <string_view>

namespace plait {

/// Completes "it is ...".
inline constexpr std::string_view lfs_pointer_description =
    "a Git LFS pointer; `git lfs pull` fetches the real file";

inline bool is_lfs_pointer(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.starts_with("version https://git-lfs");
}

}  // namespace plait
