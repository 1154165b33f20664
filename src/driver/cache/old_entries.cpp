#include "driver/cache/old_entries.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include "driver/cache/draft.hpp"
#include "driver/cache/file.hpp"
#include "platform/paths.hpp"

namespace plait::driver::cache {
namespace {

/// An old entry starts with the size of its fields and the count of its symbols. The fields have
/// the object code, and so the host routine's name. The weights follow them.
bool has_old_contents(const File& file) {
  constexpr std::uint64_t most_field_bytes = 1 << 30;
  std::array<std::uint64_t, 2> head = {};
  const std::string start = file.read_start(sizeof(head));
  std::memcpy(head.data(), start.data(), start.size());
  const auto [field_bytes, symbols] = head;
  if (field_bytes > most_field_bytes || symbols >= field_bytes) return false;
  const std::string fields = file.read_start(sizeof(field_bytes) + field_bytes);
  const bool was_cut_short = fields.size() < field_bytes;
  return was_cut_short || fields.find("plait_entry") != std::string::npos;
}

}  // namespace

void remove_if_old_entry(const std::filesystem::path& path) {
  constexpr std::size_t key_digits = 32;
  const std::string name = path.filename().string();
  if (name.find_first_not_of("0123456789abcdef") != key_digits) return;
  const std::string extension = name.substr(key_digits);
  if (extension != ".entry" && extension != ".draft") return;
  if (const File file(path, File::Mode::read); !file.is_open() || !has_old_contents(file)) return;
  if (extension == ".draft") {
    Draft::remove_if_abandoned(path);
  } else {
    platform::remove_file(path);
  }
}

}  // namespace plait::driver::cache
