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

/// The bytes that a copy of `object` is given. Padding mostly gets none, and nor does spare room.
KnownBytes copied_bytes(std::span<const std::byte> object, const Copier& copier) {
  KnownBytes copied(object.size());
  for (const std::byte fill : {std::byte{0x00}, std::byte{0xFF}}) {
    std::vector<std::byte> room(object.size() + copier.alignment, fill);
    void* copy = room.data();
    std::size_t space = room.size();
    std::align(copier.alignment, object.size(), copy, space);
    copier.copy(object.data(), copy);
    for (std::size_t i = 0; i < object.size(); ++i) {
      if (const std::byte byte = static_cast<const std::byte*>(copy)[i]; byte != fill)
        copied[i] = byte;
    }
    copier.destroy(copy);
  }
  return copied;
}

/// The gaps, if every byte that `is_spare` does not mark may belong to a member.
Gaps gaps_among(const std::vector<bool>& is_spare) {
  if (!std::ranges::search_n(is_spare, sizeof(void*), false).empty()) return {.may_point = true};
  Gaps gaps;
  for (std::size_t i = 0; i < is_spare.size(); ++i) {
    if (!is_spare[i]) gaps.offsets.push_back(i);
  }
  return gaps;
}

Gaps exact_gaps(const Layout& layout) {
  std::vector<bool> is_spare = listed_bytes(layout);
  std::vector<std::byte> bits = layout.value_bits;
  for (std::size_t i = 0; i < bits.size(); ++i) {
    if (is_spare[i]) bits[i] = {};
    is_spare[i] = bits[i] == std::byte{};
  }
  Gaps gaps = gaps_among(is_spare);
  if (gaps.may_point || !gaps.offsets.empty()) gaps.member_bits = std::move(bits);
  gaps.copier = layout.copier;
  return gaps;
}

/// Padding that is taken for a member costs a trace whenever its chance contents change.
Gaps guessed_gaps(const Layout& layout) {
  Gaps gaps = gaps_among(listed_bytes(layout));
  if (layout.has_only_fields) gaps.offsets.clear();
  if (gaps.offsets.empty() || layout.copier.copy == nullptr) return gaps;
  const KnownBytes copied = copied_bytes(layout.object, layout.copier);
  std::erase_if(gaps.offsets, [&](std::size_t offset) { return !copied[offset]; });
  return gaps;
}

}  // namespace

Gaps find_gaps(const Layout& layout) {
  return layout.value_bits.empty() ? guessed_gaps(layout) : exact_gaps(layout);
}

KnownBytes left_out_bytes(std::span<const std::byte> object, const Gaps& gaps) {
  KnownBytes known = copied_bytes(object, gaps.copier);
  for (std::size_t word = 0; word < known.size(); word += sizeof(void*)) {
    const std::size_t end = std::min(word + sizeof(void*), known.size());
    // A word that a copy does not repeat is the address of something that the member owns.
    bool is_address = false;
    for (std::size_t i = word; i < end; ++i) {
      const std::byte bits = gaps.member_bits[i];
      if (bits == std::byte{}) known[i].reset();
      if (known[i] && (*known[i] &= bits) != (object[i] & bits)) is_address = true;
    }
    if (is_address) std::fill(known.data() + word, known.data() + end, std::nullopt);
  }
  return known;
}

}  // namespace plait::detail
