// What follows from each op's list of fields.

#include "ir/op.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

/// Constants up to this size are compared by value; larger ones would be slow to hash.
constexpr std::int64_t small_constant_elements = 16;

/// The plain parts that every attribute comes down to.
using Part = std::variant<Expr, std::string, const void*>;

/// Flattens attributes into parts, so that two lists are equal just if the attributes are.
struct Flattener {
  std::vector<Part> parts;

  void add(const Expr& value) { parts.emplace_back(value); }
  void add(const std::string& value) { parts.emplace_back(value); }
  void add(const std::shared_ptr<const Function>& region) { parts.emplace_back(region.get()); }
  void add(const Type& type) { add_all(type.dtype, type.shape); }
  void add(const WindowAxis& axis) {
    add_all(axis.kernel, axis.stride, axis.before, axis.after, axis.dilation);
  }
  void add(const Array& array) {
    add_all(array.dtype(), array.shape());
    if (array.size() > small_constant_elements) {
      parts.emplace_back(array.data());
    } else if (array.size() > 0) {
      add(std::string(static_cast<const char*>(array.data()), array.bytes()));
    }
  }
  template <class T>
    requires std::is_enum_v<T>
  void add(T value) {
    add(static_cast<std::int64_t>(value));
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add(std::ssize(items));
    for (const T& item : items) add(item);
  }
  void add_all(const auto&... values) { (add(values), ...); }
};

std::vector<Part> parts_of(const Op& op) {
  Flattener flattener;
  std::visit(
      [&](const auto& attributes) {
        attributes.fields(attributes, [&](auto... fields) { flattener.add_all(fields.value...); });
      },
      op);
  return std::move(flattener.parts);
}

std::string window_text(const Window& window) {
  const auto column = [&](Expr WindowAxis::* member) {
    return "[" +
           join(window, ", ", [&](const WindowAxis& axis) { return to_string(axis.*member); }) +
           "]";
  };
  return fmt::format("{{kernel={}, stride={}, before={}, after={}, dilation={}}}",
                     column(&WindowAxis::kernel), column(&WindowAxis::stride),
                     column(&WindowAxis::before), column(&WindowAxis::after),
                     column(&WindowAxis::dilation));
}

std::string array_text(const Array& array) {
  if (array.size() > small_constant_elements) return "";
  std::vector<Scalar> values(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) values[i] = element(array, i);
  return array.shape().empty() ? to_string(values.front()) : bracketed(values);
}

/// Empty for what is shown elsewhere.
const auto field_text = Overloaded{
    [](const Expr& value) { return to_string(value); },
    [](BinaryOp kind) { return std::string(to_string(kind)); },
    [](const AxisList& axes) { return axes.empty() ? "" : bracketed(axes); },
    [](const Shape& extents) { return bracketed(extents); },
    [](const Window& window) { return window_text(window); },
    [](const Array& array) { return array_text(array); },
    [](const auto& other) -> std::string {
      if constexpr (std::is_convertible_v<decltype(other), Expr>) return to_string(Expr(other));
      return "";
    },
};

template <class... Kinds>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

}  // namespace

Expr WindowAxis::output_extent(const Expr& input) const {
  return floor_div(input + before + after - dilation * (kernel - 1) - 1, stride) + 1;
}

AxisList Contract::left_rest(int rank) const {
  return other_axes(rank, joined(left_batch, left_sum));
}

AxisList Contract::right_rest(int rank) const {
  return other_axes(rank, joined(right_batch, right_sum));
}

std::string_view name_of(const Op& op) {
  const auto name = Overloaded{
      [](const Unary& unary) { return to_string(unary.kind); },
      [](const Binary& binary) { return to_string(binary.kind); },
      [](const Compare& compare) { return to_string(compare.kind); },
      [](const Composite& composite) { return std::string_view(composite.kind); },
      [](const auto& other) { return other.name; },
  };
  return std::visit(name, op);
}

std::string attributes_text(const Op& op) {
  if (is_elementwise(op)) return "";
  std::string text;
  const auto append = [&](std::string_view name, const std::string& value) {
    if (value.empty() || name == "shape") return;
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  };
  std::visit(
      [&](const auto& attributes) {
        attributes.fields(attributes, [&](auto... fields) {
          (append(fields.name, field_text(fields.value)), ...);
        });
      },
      op);
  return text;
}

bool is_elementwise(const Op& op) {
  return is_any_of<Unary, Binary, Compare, Select, Cast, Bitcast>(op);
}

bool is_view(const Op& op) { return is_any_of<Reshape, Expand, Permute, Slice>(op); }

bool same_op(const Op& a, const Op& b) {
  return a.index() == b.index() && parts_of(a) == parts_of(b);
}

std::size_t hash_op(const Op& op) {
  const auto hash_part = Overloaded{
      [](const Expr& value) { return value.hash(); },
      []<class T>(const T& value) { return std::hash<T>{}(value); },
  };
  std::size_t hash = op.index();
  for (const Part& part : parts_of(op)) hash = mix_hash(hash, std::visit(hash_part, part));
  return hash;
}

void collect_symbols(const Op& op, std::set<Symbol>& symbols) {
  for (const Part& part : parts_of(op)) {
    if (const auto* expr = std::get_if<Expr>(&part)) collect_symbols(*expr, symbols);
  }
  if (const auto* composite = std::get_if<Composite>(&op)) {
    for (const NodePtr& node : composite->body->nodes()) collect_symbols(node->op(), symbols);
  }
}

}  // namespace plait::ir
