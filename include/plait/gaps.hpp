#pragma once

// How `jit`, branches and loops notice the members that PLAIT_FIELDS leaves out. C++ cannot list a
// struct's members, so this goes by the bytes between the listed ones. Nothing is for direct use.

#include <plait/export.hpp>

#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::detail {

/// Copies a struct without knowing its type. The functions are null if it cannot be copied.
struct Copier {
  std::size_t alignment = 1;
  void (*copy)(const void* from, void* to) = nullptr;
  void (*destroy)(void* object) = nullptr;
};

/// The bytes of a struct that none of its listed fields has.
struct Gaps {
  /// The offsets of those that may be part of a member.
  std::vector<std::size_t> offsets = {};
  /// A gap has room for a pointer, so equal bytes would not prove equal members.
  bool may_point = false;
  /// Those of its `Layout`, if the gaps are certain to hold a member. Otherwise empty.
  std::vector<std::byte> value_bits = {};
  Copier copier = {};
};

/// One struct, without its type.
struct Layout {
  std::span<const std::byte> object;
  std::vector<std::span<const std::byte>> fields;
  bool has_only_fields = false;
  /// For each byte, the bits that are not padding. Empty if the compiler does not tell.
  std::vector<std::byte> value_bits = {};
  Copier copier = {};
};

PLAIT_API Gaps find_gaps(const Layout& layout);

/// For each byte of a struct, its value, if that is known to be a part of a left-out member's.
using KnownBytes = std::vector<std::optional<std::byte>>;
PLAIT_API KnownBytes left_out_bytes(std::span<const std::byte> object, const Gaps& gaps);

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// An aggregate that its fields fill, so that braces take nothing after them.
template <class T, class... Fields>
concept MadeOf = std::is_aggregate_v<T> && requires { T{std::declval<Fields>()...}; } && !requires {
  T{std::declval<Fields>()..., {}};
} && !requires { T{std::declval<Fields>()..., AnyMember()}; };

template <class T>
std::span<const std::byte> bytes_of(const T& x) {
  return std::as_bytes(std::span(std::addressof(x), 1));
}

template <class T>
std::vector<std::byte> value_bits_of() {
  std::vector<std::byte> bits;
#if __has_builtin(__builtin_clear_padding) && __GNUC__ >= 12
  // The builtin takes a variable of any type, and a union's member need not be constructed.
  union Room {
    Room() {}
    ~Room() {}
    T object;
  } room;
  std::memset(static_cast<void*>(&room), 0xFF, sizeof room);
  __builtin_clear_padding(&room);
  bits.resize(sizeof room);
  std::memcpy(bits.data(), static_cast<const void*>(&room), sizeof room);
#endif
  return bits;
}

template <class T, class... Fields>
Layout layout_of(const T& object, const Fields&... fields) {
  Layout layout = {detail::bytes_of(object), {detail::bytes_of(fields)...}, MadeOf<T, Fields...>};
  if (std::is_polymorphic_v<T>) layout.fields.push_back(layout.object.first(sizeof(void*)));
  if constexpr (std::is_copy_constructible_v<T>) {
    layout.value_bits = value_bits_of<T>();
    layout.copier = {alignof(T),
                     [](const void* from, void* to) {
                       std::construct_at(static_cast<T*>(to), *static_cast<const T*>(from));
                     },
                     [](void* copy) { std::destroy_at(static_cast<T*>(copy)); }};
  }
  return layout;
}

/// They are found once for each type.
template <class T>
const Gaps& gaps_of(T& tree) {
  static const Gaps gaps = find_gaps(
      std::apply([&](const auto&... fields) { return detail::layout_of(tree, fields...); },
                 tree.plait_fields()));
  return gaps;
}

}  // namespace plait::detail
