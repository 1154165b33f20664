#include "formats/mapped_file.hpp"

#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace plait {

OpenFile::OpenFile(std::filesystem::path path)
    : file_(std::move(path), platform::File::Mode::read) {
  if (!file_.is_open()) fail_to("open", file_.open_error());
  if (file_.type() == std::filesystem::file_type::directory) {
    fail("{}: this is a directory, not a file", file_.path().string());
  }
  if (file_.type() != std::filesystem::file_type::regular) {
    fail("{}: this is not a regular file", file_.path().string());
  }
}

void OpenFile::read(std::span<std::byte> piece, std::size_t offset) const {
  try {
    if (file_.read(piece, offset) == piece.size()) return;
  } catch (const std::system_error& error) {
    fail_to("read", error.code());
  }
  fail("{}: the file was cut short while it was read: it had {} bytes", path().string(), size());
}

std::shared_ptr<const void> OpenFile::map() const {
  try {
    return size() == 0 ? nullptr : file_.map();
  } catch (const std::system_error& error) {
    fail_to("map", error.code());
  }
}

void OpenFile::fail_to(const char* action, std::error_code reason) const {
  fail("{}: cannot {} the file: {}", path().string(), action, reason.message());
}

MappedFile map_file(const std::filesystem::path& path) {
  const OpenFile file(path);
  const std::shared_ptr<const void> mapping = file.map();
  return {{static_cast<const std::byte*>(mapping.get()), file.size()}, mapping};
}

}  // namespace plait
