#include <plait/gaps.hpp>

#include <algorithm>
#include <cstdint>

namespace plait::detail {
namespace {

/// For each byte of the struct, whether it is in one of the fields.
std::vector<bool> listed_bytes(const Layout& layout) {
  const auto address = [](const std::byte& byte) {
    return reinterpret_cast<std::uintptr_t>(&byte);
  };
  std::vector<bool> is_listed(layout.object.size(), false);
  for (const std::span<const std::byte> field : layout.fields) {
    for (const std::byte& byte : field) {
      // A reference or a static member lies elsewhere, and then the difference is out of range.
      const std::size_t offset = address(byte) - address(layout.object.front());
      if (offset < is_listed.size()) is_listed[offset] = true;
    }
  }
  return is_listed;
}

/// For each byte, whether a copy writes to it. One that it does not is padding, whose chance
/// contents would cost a trace whenever they change.
std::vector<bool> copied_bytes(const Layout& layout) {
  const std::size_t size = layout.object.size();
  std::vector<bool> is_copied(size, layout.copy == nullptr);
  if (layout.copy == nullptr) return is_copied;
  for (const std::byte fill : {std::byte{0x00}, std::byte{0xFF}}) {
    std::vector<std::byte> room(size + layout.alignment, fill);
    void* copy = room.data();
    std::size_t space = room.size();
    std::align(layout.alignment, size, copy, space);
    layout.copy(layout.object.data(), copy);
    for (std::size_t i = 0; i < size; ++i) {
      if (static_cast<const std::byte*>(copy)[i] != fill) is_copied[i] = true;
    }
    layout.destroy(copy);
  }
  return is_copied;
}

}  // namespace

Gaps find_gaps(const Layout& layout) {
  const std::vector<bool> is_listed = listed_bytes(layout);
  if (!std::ranges::search_n(is_listed, sizeof(void*), false).empty())
    return {.offsets = {}, .may_point = true};
  if (layout.has_only_fields || std::ranges::count(is_listed, false) == 0) return {};
  const std::vector<bool> is_copied = copied_bytes(layout);
  Gaps gaps;
  for (std::size_t i = 0; i < is_listed.size(); ++i) {
    if (!is_listed[i] && is_copied[i]) gaps.offsets.push_back(i);
  }
  return gaps;
}

}  // namespace plait::detail
