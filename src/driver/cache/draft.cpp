#include "driver/cache/draft.hpp"

#include <tuple>
#include <utility>

#include "platform/paths.hpp"

namespace plait::driver::cache {

Draft::Draft(std::filesystem::path path)
    : path_(std::move(path)), file_(path_, File::Mode::create) {
  // If another process takes it for abandoned just now, all that is lost is this draft.
  std::ignore = file_.try_lock();
}

Draft::~Draft() {
  if (file_.is_open() && !path_.empty()) platform::remove_file(path_);
}

void Draft::publish(std::string_view bytes, const std::filesystem::path& destination) {
  file_.write(std::as_bytes(std::span(bytes)));
  std::filesystem::rename(path_, destination);
  path_.clear();
}

void Draft::remove_if_abandoned(const std::filesystem::path& path) {
  const File file(path, File::Mode::write);
  if (file.try_lock()) platform::remove_file(path);
}

}  // namespace plait::driver::cache
