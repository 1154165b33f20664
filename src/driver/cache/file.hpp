#pragma once

#include <filesystem>
#include <utility>

#include "platform/file.hpp"

namespace plait::driver::cache {

/// A file of the cache's folder, in which others may put anything. Unless it `is_trusted`, its code
/// is not to be run.
class File : public platform::File {
 public:
  File(std::filesystem::path path, Mode mode)
      : platform::File(std::move(path), mode, Folder::shared) {}
};

}  // namespace plait::driver::cache
