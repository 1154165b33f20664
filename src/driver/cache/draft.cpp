#include "driver/cache/draft.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <tuple>
#include <utility>

namespace plait::driver::cache {

Draft::Draft(std::filesystem::path path)
    : path_(std::move(path)), file_(path_, O_WRONLY | O_CREAT | O_EXCL) {
  // If another process takes it for abandoned just now, all that is lost is this draft.
  std::ignore = file_.try_lock();
}

Draft::~Draft() {
  if (file_.is_open() && !path_.empty()) ::unlink(path_.c_str());
}

void Draft::publish(std::string_view bytes, const std::filesystem::path& destination) {
  file_.write(bytes);
  std::filesystem::rename(path_, destination);
  path_.clear();
}

void Draft::remove_if_abandoned(const std::filesystem::path& path) {
  const File file(path, O_WRONLY);
  if (file.try_lock()) ::unlink(path.c_str());
}

}  // namespace plait::driver::cache
