#include "formats/atomic_file.hpp"

#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "platform/paths.hpp"
#include "platform/process.hpp"

namespace plait {

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code unresolved;
  const std::filesystem::file_status existing = std::filesystem::status(path_, unresolved);
  if (exists(existing) && !is_regular_file(existing)) {
    file_.emplace(path_, platform::File::Mode::write);
  } else {
    destination_ = platform::destination(path_);
    open_temporary();
  }
  if (!file_->is_open()) fail_to_write(file_->open_error());
  if (is_regular_file(existing)) {
    file_->set_permissions(existing.permissions() & std::filesystem::perms::all);
  }
}

AtomicFile::~AtomicFile() {
  file_.reset();
  if (!temporary_.empty()) platform::remove_file(temporary_);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  try {
    file_->write(bytes);
  } catch (const std::system_error& error) {
    fail_to_write(error.code());
  }
}

void AtomicFile::flush() {
  try {
    if (!temporary_.empty()) file_->flush();
  } catch (const std::system_error& error) {
    fail_to_write(error.code());
  }
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  // Without this, a power cut could leave the new name on a file with no contents.
  flush();
  std::error_code error;
  std::filesystem::rename(temporary_, destination_, error);
  if (error) fail_to_write(error);
  temporary_.clear();
}

// Not mkstemp, whose files are private whatever the umask says.
void AtomicFile::open_temporary() {
  for (int attempt = 0; !file_ || file_->open_error() == std::errc::file_exists; ++attempt) {
    temporary_ =
        destination_.parent_path() / fmt::format(".plait-{}-{}", platform::process_id(), attempt);
    file_.emplace(temporary_, platform::File::Mode::create);
  }
}

void AtomicFile::fail_to_write(std::error_code reason) const {
  fail("{}: cannot write the file: {}", path_.string(), reason.message());
}

}  // namespace plait
