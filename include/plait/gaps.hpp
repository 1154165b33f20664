#pragma once

// How `jit` notices the members that PLAIT_FIELDS leaves out. C++ cannot list a struct's members,
// so this goes by the bytes between those that are listed. Nothing here is for direct use.

#include <plait/export.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::detail {

/// The bytes of a struct that none of its listed fields has.
struct Gaps {
  /// The offsets of those that may be part of a small member, such as a flag or a float.
  std::vector<std::size_t> offsets;
  /// A gap has room for a pointer, so equal bytes would not prove equal members.
  bool may_point = false;
};

/// One struct, without its type.
struct Layout {
  std::span<const std::byte> object;
  std::size_t alignment = 1;
  std::vector<std::span<const std::byte>> fields;
  bool has_only_fields = false;
  /// Null if it cannot be copied.
  void (*copy)(const void* from, void* to) = nullptr;
  void (*destroy)(void* object) = nullptr;
};

PLAIT_API Gaps find_gaps(const Layout& layout);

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

template <class T, class... Fields>
Layout layout_of(const T& object, const Fields&... fields) {
  Layout layout = {
      detail::bytes_of(object), alignof(T), {detail::bytes_of(fields)...}, MadeOf<T, Fields...>};
  if (std::is_polymorphic_v<T>) layout.fields.push_back(layout.object.first(sizeof(void*)));
  if constexpr (std::is_copy_constructible_v<T>) {
    layout.copy = [](const void* from, void* to) {
      std::construct_at(static_cast<T*>(to), *static_cast<const T*>(from));
    };
    layout.destroy = [](void* copy) { std::destroy_at(static_cast<T*>(copy)); };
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
