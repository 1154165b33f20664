#include "platform/build_id.hpp"

#include <link.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace plait::platform {
namespace {

using Id = std::span<const std::byte>;

/// A note is a header, an owner's name and a value; the last two start on multiples of `alignment`.
Id find_in_notes(const std::byte* notes, std::size_t size, std::size_t alignment) {
  const auto aligned = [&](std::size_t at) { return (at + alignment - 1) / alignment * alignment; };
  for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
    Elf64_Nhdr header = {};
    std::memcpy(&header, notes + at, sizeof(header));
    const std::size_t owner = at + sizeof(header);
    const std::size_t value = aligned(owner + header.n_namesz);
    if (header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof(ELF_NOTE_GNU) &&
        std::memcmp(notes + owner, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
      return {notes + value, header.n_descsz};
    }
    at = aligned(value + header.n_descsz);
  }
  return {};
}

/// Gives 1, which ends the search, for the object that holds this very function.
int search_object(dl_phdr_info* object, std::size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto here = std::bit_cast<std::uintptr_t>(&search_object) - object->dlpi_addr;
  const auto holds_this = [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  Id& id = *static_cast<Id*>(result);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    id = find_in_notes(std::bit_cast<const std::byte*>(object->dlpi_addr + segment.p_vaddr),
                       segment.p_memsz, std::max<std::size_t>(segment.p_align, 4));
  }
  return 1;
}

}  // namespace

std::span<const std::byte> build_id() {
  static const Id id = [] {
    Id found;
    dl_iterate_phdr(search_object, &found);
    return found;
  }();
  return id;
}

}  // namespace plait::platform
