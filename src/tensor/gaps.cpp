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

/// The bytes that a copy of `object` is given, of those in `gaps`. Padding mostly gets none, and
/// nor does the spare room of a string.
KnownBytes copied_bytes(std::span<const std::byte> object, const Gaps& gaps) {
  const Copier& copier = gaps.copier;
  KnownBytes copied(object.size());
  for (const std::byte fill : {std::byte{0x00}, std::byte{0xFF}}) {
    std::vector<std::byte> room(object.size() + copier.alignment, fill);
    void* copy = room.data();
    std::size_t space = room.size();
    std::align(copier.alignment, object.size(), copy, space);
    copier.copy(object.data(), copy);
    for (const std::size_t i : gaps.offsets) {
      const std::byte byte = static_cast<const std::byte*>(copy)[i];
      if (byte != fill) copied[i] = byte;
    }
    copier.destroy(copy);
  }
  return copied;
}

/// The gaps, if every byte that `is_spare` does not mark may belong to a member.
Gaps gaps_among(const std::vector<bool>& is_spare, const Copier& copier) {
  Gaps gaps = {.may_point = !std::ranges::search_n(is_spare, sizeof(void*), false).empty(),
               .copier = copier};
  for (std::size_t i = 0; i < is_spare.size(); ++i) {
    if (!is_spare[i]) gaps.offsets.push_back(i);
  }
  return gaps;
}

Gaps exact_gaps(const Layout& layout) {
  std::vector<bool> is_spare = listed_bytes(layout);
  for (std::size_t i = 0; i < is_spare.size(); ++i) {
    if (layout.value_bits[i] == std::byte{}) is_spare[i] = true;
  }
  Gaps gaps = gaps_among(is_spare, layout.copier);
  if (!gaps.offsets.empty()) gaps.value_bits = layout.value_bits;
  return gaps;
}

/// Padding that is taken for a member costs a trace whenever its chance contents change.
Gaps guessed_gaps(const Layout& layout) {
  Gaps gaps = gaps_among(listed_bytes(layout), layout.copier);
  if (gaps.may_point) return gaps;
  if (layout.has_only_fields) return {};
  if (gaps.offsets.empty() || gaps.copier.copy == nullptr) return gaps;
  const KnownBytes copied = copied_bytes(layout.object, gaps);
  std::erase_if(gaps.offsets, [&](std::size_t offset) { return !copied[offset]; });
  return gaps;
}

}  // namespace

Gaps find_gaps(const Layout& layout) {
  return layout.value_bits.empty() ? guessed_gaps(layout) : exact_gaps(layout);
}

KnownBytes left_out_bytes(std::span<const std::byte> object, const Gaps& gaps) {
  KnownBytes known = copied_bytes(object, gaps);
  for (std::size_t word = 0; word < known.size(); word += sizeof(void*)) {
    const std::size_t end = std::min(word + sizeof(void*), known.size());
    // A word that a copy does not repeat is the address of something that the member owns.
    bool is_address = false;
    for (std::size_t i = word; i < end; ++i) {
      std::optional<std::byte>& byte = known[i];
      if (!byte) continue;
      *byte &= gaps.value_bits[i];
      if (*byte != (object[i] & gaps.value_bits[i])) is_address = true;
    }
    if (is_address) std::fill(known.data() + word, known.data() + end, std::nullopt);
  }
  return known;
}

}  // namespace plait::detail
