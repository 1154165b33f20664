#pragma once

// A tree is a `Tensor`; a setting (a number, enum, string, `Axis`, `Axes`, `Size` or `Shape`); a
// vector, array, pair, tuple, map or optional of trees; or a struct that lists its fields.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/gaps.hpp>
#include <plait/tensor.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

/// Makes a copyable struct a tree: `PLAIT_FIELDS(weight, bias, epsilon)`, after the members. List
/// the settings too: `jit` may have to trace at each call to see if one that is left out has
/// changed.
#define PLAIT_FIELDS(...)                               \
  auto plait_fields() { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view plait_field_names() { return #__VA_ARGS__; }

namespace plait {

/// Tensors with their names, in order.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

namespace detail {

/// What one struct of a tree has in the members that its `PLAIT_FIELDS` leaves out.
struct LeftOut {
  std::string path;
  KnownBytes bytes;
};

/// What a walk over some trees has found. It points into them.
class PLAIT_API Leaves {
 public:
  explicit Leaves(bool with_paths = false) : with_paths_(with_paths) {}

  /// Only `assign` and `clear` write to the tree.
  template <class Tree>
  Leaves& add(const Tree& tree) {
    walk(const_cast<Tree&>(tree));
    return *this;
  }

  [[nodiscard]] const std::vector<Tensor*>& pointers() const { return pointers_; }
  [[nodiscard]] std::vector<Tensor> tensors() const;
  [[nodiscard]] NamedTensors named_tensors() const;
  /// Bytes that, for trees of one type, are equal just if all but their tensors are.
  [[nodiscard]] const std::string& structure() const { return structure_; }

  /// Bytes that differ if the members that `PLAIT_FIELDS` leaves out do, and now and then if they
  /// do not. Nothing if no bytes can tell.
  [[nodiscard]] const std::optional<std::string>& unlisted() const { return unlisted_; }
  /// For a walk with paths: bytes that differ only if such members do.
  [[nodiscard]] std::vector<LeftOut> left_out() const;

  /// Throws if the counts differ.
  void assign(std::vector<Tensor> tensors) const;
  void clear() const;

 private:
  /// A struct that is known to leave out a member.
  struct Partial {
    std::string path;
    std::span<const std::byte> object;
    const Gaps* gaps;
  };

  template <class T>
  void walk(T& tree) {
    if constexpr (std::is_same_v<T, Tensor>) {
      add_tensor(tree);
    } else if constexpr (requires { tree.plait_fields(); }) {
      std::string_view names = T::plait_field_names();
      std::apply([&](auto&... field) { (child(next_name(names), field), ...); },
                 tree.plait_fields());
      note_unlisted(detail::bytes_of(tree), detail::gaps_of(tree));
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      note_bytes(&tree, sizeof tree);
    } else if constexpr (std::is_convertible_v<T&, std::string_view>) {
      note(std::string_view(tree));
    } else if constexpr (is_any_of<T, Axis, AxisRef, Axes, Size, Dim, Shape>) {
      note(tree);
    } else if constexpr (requires { tree.has_value(), *tree; }) {
      note_count(tree.has_value());
      if (tree.has_value()) add(*tree);
    } else if constexpr (requires { typename T::mapped_type; }) {
      note_count(tree.size());
      for (auto& [key, value] : tree) add(key).child(key, value);
    } else if constexpr (requires { tree.size(), tree.begin(), typename T::allocator_type(); }) {
      note_count(tree.size());
      std::size_t index = 0;
      for (const typename T::value_type& item : tree) child(index++, item);
    } else {
      static_assert(
          requires { std::tuple_size<T>::value; },
          "not a tree of tensors: give the struct PLAIT_FIELDS");
      walk_tuple(tree, std::make_index_sequence<std::tuple_size_v<T>>());
    }
  }

  template <class T, std::size_t... index>
  void walk_tuple([[maybe_unused]] T& tuple, std::index_sequence<index...> /*indices*/) {
    static_assert(!(std::is_reference_v<std::tuple_element_t<index, T>> || ...),
                  "a tree holds its tensors by value");
    (child(index, std::get<index>(tuple)), ...);
  }

  template <class Key, class T>
  void child(const Key& key, const T& tree) {
    const std::size_t length = path_.size();
    if (with_paths_) {
      if (length > 0) path_ += '.';
      if constexpr (std::is_integral_v<Key>) {
        path_ += std::to_string(key);
      } else {
        path_ += key;
      }
    }
    add(tree);
    if (with_paths_) path_.resize(length);
  }

  template <class T, class... Types>
  static constexpr bool is_any_of = (std::is_same_v<T, Types> || ...);

  std::string_view next_name(std::string_view& names) const;
  void add_tensor(Tensor& tensor);
  void note_bytes(const void* bytes, std::size_t count);
  void note_unlisted(std::span<const std::byte> object, const Gaps& gaps);
  void note_count(std::size_t count);
  void note(std::string_view text);
  void note(const Axis& axis);
  void note(const AxisRef& axis);
  void note(const Axes& axes);
  void note(const Size& size);
  void note(const Dim& dim);
  void note(const Shape& shape);

  bool with_paths_;
  std::vector<Tensor*> pointers_;
  std::vector<std::string> paths_;
  std::string path_;
  std::string structure_;
  std::optional<std::string> unlisted_ = "";
  std::vector<Partial> partial_;
};

/// The tensors of `other`. Throws unless they have the paths of those of `tree`.
PLAIT_API std::vector<Tensor> matching_tensors(const Leaves& tree, const Leaves& other);

template <class Tree, class Other>
std::vector<Tensor> flatten_like(const Tree& tree, const Other& other) {
  return matching_tensors(Leaves(true).add(tree), Leaves(true).add(other));
}

}  // namespace detail

/// The tensors of a tree, in order.
template <class Tree>
std::vector<Tensor> flatten(const Tree& tree) {
  return detail::Leaves().add(tree).tensors();
}

/// The same, each with its path of fields, keys and positions: "blocks.0.query.weight".
template <class Tree>
NamedTensors flatten_named(const Tree& tree) {
  return detail::Leaves(true).add(tree).named_tensors();
}

/// `tree` with other tensors, given in the order of `flatten`.
template <class Tree>
Tree unflatten(Tree tree, std::vector<Tensor> tensors) {
  detail::Leaves().add(tree).assign(std::move(tensors));
  return tree;
}

/// `tree` with each tensor replaced by `f` of it and of those at the same path in `others`.
template <class F, class Tree, class... Others>
Tree map_tensors(const F& f, const Tree& tree, const Others&... others) {
  std::vector<Tensor> tensors = flatten(tree);
  [&](const auto&... columns) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = f(std::as_const(tensors[i]), columns[i]...);
    }
  }(detail::flatten_like(tree, others)...);
  return unflatten(tree, std::move(tensors));
}

}  // namespace plait
