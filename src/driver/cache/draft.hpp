#pragma once

#include <filesystem>
#include <vector>

#include "driver/cache/digest.hpp"

namespace plait::driver::cache {

/// An entry while it is written. Its writer holds a lock on it, which even a kill releases, so
/// others can tell when it is abandoned. Unlike an `AtomicFile`, it does not wait for the disk: if
/// the power fails, the seal shows what was lost. Failures throw `std::system_error`.
class Draft {
 public:
  /// Only its owner may read it. Throws if it exists: then another process is writing the same.
  explicit Draft(std::filesystem::path path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void write(const std::vector<Bytes>& parts) const;
  void publish(const std::filesystem::path& entry);

  static void remove_if_abandoned(const std::filesystem::path& path);

 private:
  /// Empty once it is published.
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace plait::driver::cache
