#pragma once

// The folder of the disk cache, which any number of processes share. An entry is never changed: it
// appears by a rename and goes by an unlink, neither of which disturbs a process that has it
// mapped.

#include <cstdint>
#include <filesystem>
#include <optional>

#include "driver/cache/digest.hpp"
#include "driver/run/program.hpp"

namespace plait::driver::cache {

/// No fault of the file system is an error: it only means that an entry is not found, or not kept.
class Folder {
 public:
  /// The one that the environment names. Absent if there is none, or if it may hold nothing.
  static std::optional<Folder> of_user();

  Folder(std::filesystem::path path, std::uintmax_t most_bytes)
      : path_(std::move(path)), most_bytes_(most_bytes) {}

  [[nodiscard]] std::optional<Compiled> find(const Digest& key) const;
  void store(const Digest& key, const Compiled& compiled) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Digest& key, const char* extension) const;
  void write(const Digest& key, const Compiled& compiled) const;
  /// Removes what killed processes have left, and the entries that were used longest ago, until
  /// `bytes` more would fit.
  void make_room(std::uintmax_t bytes) const;

  std::filesystem::path path_;
  std::uintmax_t most_bytes_;
};

}  // namespace plait::driver::cache
