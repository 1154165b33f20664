#include "c_api/arguments.hpp"

#include "base/limits.hpp"

namespace plait::c_api {
namespace {

/// No struct has padding, and each grows by whole words, so no size cuts a field in two.
constexpr std::size_t struct_word = sizeof(std::uint64_t);

/// A larger size is taken for one that was never set.
constexpr std::size_t most_struct_bytes = 4096;

}  // namespace

std::size_t checked_count(std::int64_t count, std::string_view name) {
  if (count < 0) refuse("{} is {}, but cannot be negative", name, count);
  if (count > most_array_bytes) refuse("{} is {}, which is too large", name, count);
  return static_cast<std::size_t>(count);
}

std::size_t checked_index(std::int64_t index, std::size_t count, std::string_view items) {
  if (index < 0 || static_cast<std::size_t>(index) >= count) {
    refuse("index {} is out of range: the number of {} is {}", index, items, count);
  }
  return static_cast<std::size_t>(index);
}

std::vector<std::string_view> checked_texts(const char* const* first, std::string_view name,
                                            std::int64_t count, std::string_view count_name) {
  std::vector<std::string_view> texts;
  for (const char* text : checked_span(first, name, count, count_name)) {
    if (text == nullptr) refuse("{}[{}] is null", name, texts.size());
    texts.emplace_back(text);
  }
  return texts;
}

std::size_t checked_struct_size(const void* given, std::string_view name) {
  std::uint64_t size = 0;
  std::memcpy(&size, given, sizeof(size));
  if (size == 0 || size % struct_word != 0 || size > most_struct_bytes) {
    refuse("the struct_size of {} is {}, but must be the size of that struct", name, size);
  }
  return size;
}

void copy_known_fields(const void* given, std::span<std::byte> known, std::string_view name) {
  const std::span bytes(static_cast<const std::byte*>(given), checked_struct_size(given, name));
  const std::size_t shared = std::min(bytes.size(), known.size());
  const auto is_set = [](std::byte byte) { return byte != std::byte{0}; };
  if (std::ranges::any_of(bytes.subspan(shared), is_set)) {
    refuse("{} sets a field of a later release of Plait: it has {} bytes, and this one knows {}",
           name, bytes.size(), known.size());
  }
  std::ranges::copy(bytes.first(shared), known.begin());
}

}  // namespace plait::c_api
