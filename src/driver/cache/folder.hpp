#pragma once

// The folder of the disk cache, which any number of processes share. Its files are named
// "plait-KEY.KIND", and it leaves all others alone. A stored file is never changed: it appears by a
// rename and goes by an unlink. It ends with its seal, a hash of its contents and its key.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "driver/cache/digest.hpp"

namespace plait::driver::cache {

/// 32 digits.
std::string to_hex(const Digest& key);

/// No fault of the file system is an error: it only means that a file is not found, or not kept.
class Folder {
 public:
  /// A compiled function, as in entry.hpp; or some kernels, as in kernels.hpp.
  enum class Kind : std::uint8_t { entry, kernels };

  /// The one that the environment names. Absent if there is none, or if it may hold nothing.
  static std::optional<Folder> of_user();

  /// The first use of a `path` in a process removes what old_entries.hpp describes.
  Folder(std::filesystem::path path, std::uintmax_t most_bytes);

  /// Absent also if the file is damaged, or is another user's.
  [[nodiscard]] std::optional<std::string> find(const Digest& key, Kind kind = Kind::entry) const;
  void store(const Digest& key, std::string contents, Kind kind = Kind::entry) const;

  /// An index is the one kind of file that grows, by records of one size. It has no seal, so its
  /// records are only hints. The oldest are dropped when there are many.
  [[nodiscard]] std::string read_index(const Digest& key) const;
  void add_to_index(const Digest& key, std::string_view records, std::size_t record_size) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Digest& key, std::string_view extension) const;
  /// Removes what killed processes have left, and the files that were used longest ago, until the
  /// rest fit.
  void tidy() const;

  std::filesystem::path path_;
  std::uintmax_t most_bytes_;
};

}  // namespace plait::driver::cache
