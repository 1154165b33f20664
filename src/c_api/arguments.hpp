#pragma once

// Checks of what a C caller passes. Each throws `InvalidArgument`, and `name` is the header's name
// for the argument.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "c_api/status.hpp"

namespace plait::c_api {

template <class T>
T* non_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("{} is null", name);
  return pointer;
}

/// Where a call is to put a new handle. That is null from here on, unless the call succeeds.
template <class Handle>
Handle*& cleared(Handle** place, std::string_view name) {
  return *non_null(place, name) = nullptr;
}

/// A count of items or of bytes: not negative, and not more than any machine could hold.
std::size_t checked_count(std::int64_t count, std::string_view name);

/// A position among `count` of the `items`, such as "outputs".
std::size_t checked_index(std::int64_t index, std::size_t count, std::string_view items);

/// `first` may be null only if `count` is 0.
template <class T>
std::span<T> checked_span(T* first, std::string_view name, std::int64_t count,
                          std::string_view count_name) {
  const std::size_t size = checked_count(count, count_name);
  if (first == nullptr && size > 0) refuse("{} is null, but {} is {}", name, count_name, count);
  return {first, size};
}

/// A model in memory.
inline std::span<const std::byte> checked_bytes(const void* bytes, std::int64_t count) {
  return checked_span(static_cast<const std::byte*>(bytes), "bytes", count, "byte_count");
}

/// An array of texts, of which none is null.
std::vector<std::string_view> checked_texts(const char* const* first, std::string_view name,
                                            std::int64_t count, std::string_view count_name);

/// The `struct_size` at the start of a caller's struct, if some release's struct could have it.
std::size_t checked_struct_size(const void* given, std::string_view name);

/// Copies as much of a caller's struct as this release knows. The rest of it must be zeros.
void copy_known_fields(const void* given, std::span<std::byte> known, std::string_view name);

/// A caller's struct as this release has it. The fields that it lacks are zero, as are all for
/// null.
template <class Struct>
Struct read_struct(const Struct* given, std::string_view name) {
  Struct known = {};
  if (given != nullptr) {
    copy_known_fields(given, std::as_writable_bytes(std::span(&known, 1)), name);
  }
  return known;
}

/// Fills a caller's struct, as far as it goes. The fields that this release lacks become zero.
template <class Struct>
void write_struct(Struct known, Struct* given, std::string_view name) {
  const std::size_t size = checked_struct_size(non_null(given, name), name);
  known.struct_size = size;
  std::memset(given, 0, size);
  std::memcpy(given, &known, std::min(size, sizeof(known)));
}

}  // namespace plait::c_api
