#pragma once

#include <filesystem>
#include <string_view>

#include "driver/cache/file.hpp"

namespace plait::driver::cache {

/// A file of the cache while it is written. Its writer holds a lock on it, so others can tell when
/// it is abandoned. Unlike an `AtomicFile`, it does not wait for the disk: if the power fails, the
/// seal shows what was lost.
class Draft {
 public:
  explicit Draft(std::filesystem::path path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Writes `bytes`, and renames the draft to `destination`. Throws `std::system_error`, also if
  /// the draft was there before: then another process is writing the same.
  void publish(std::string_view bytes, const std::filesystem::path& destination);

  static void remove_if_abandoned(const std::filesystem::path& path);

 private:
  /// Empty once it is published.
  std::filesystem::path path_;
  File file_;
};

}  // namespace plait::driver::cache
