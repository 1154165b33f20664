#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "ir/op.hpp"

namespace plait::ir {

/// Takes an op apart, so that two ops are equal just if they give equal parts. `Sink` derives from
/// this, and has an `add` for each part that is left: an integer, an expression, a symbol, a text,
/// an array, a region and a native function.
template <class Sink>
class Flattener {
 public:
  void add(const Op& op) {
    add_all(op.index());
    const auto add_fields = [&](auto... fields) { add_all(fields.value...); };
    std::visit([&](const auto& attributes) { attributes.fields(attributes, add_fields); }, op);
  }
  void add(const Attribute& attribute) {
    add_all(attribute.name, attribute.value.index());
    std::visit([&](const auto& value) { add_all(value); }, attribute.value);
  }
  void add(const Type& type) { add_all(type.dtype, type.shape); }
  void add(const WindowAxis& axis) {
    add_all(axis.kernel, axis.stride, axis.before, axis.after, axis.dilation);
  }
  template <class T>
  void add(const std::optional<T>& value) {
    add_all(value.has_value());
    if (value) add_all(*value);
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add_all(items.size());
    for (const T& item : items) add_all(item);
  }
  template <class T>
    requires std::is_enum_v<T>
  void add(T value) {
    add_all(static_cast<std::underlying_type_t<T>>(value));
  }

  void add_all(const auto&... values) { (static_cast<Sink&>(*this).add(values), ...); }

 protected:
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): a base may lie between.
  Flattener() = default;
};

}  // namespace plait::ir
