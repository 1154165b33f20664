#pragma once

// The checks that ops share, and the moves that line named axes up.

#include <plait/ops.hpp>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/shape_mismatch.hpp"
#include "ir/build.hpp"
#include "tensor/make.hpp"

namespace plait::tensor {

using ir::AxisList;
using ir::Expr;
using ir::Value;

/// An operand, and what messages call it.
struct Input {
  std::string_view role;
  const Tensor& tensor;

  [[nodiscard]] const Names& names() const { return tensor.axes(); }
  [[nodiscard]] const Expr& extent(int position) const { return type_of(tensor).shape[position]; }
  /// "the left operand [batch: 2, pixel: 3]".
  [[nodiscard]] std::string text() const;
};

/// One call of an op. Whatever it throws starts with the user's file and line and the op's name.
struct Site {
  std::string_view op;
  Where where;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    fail_at(where, "{}: {}", op, fmt::format(message, std::forward<Args>(args)...));
  }
  /// The same, for a `ShapeMismatch`.
  template <class... Args>
  [[noreturn]] void mismatch(fmt::format_string<Args...> message, Args&&... args) const {
    throw ShapeMismatch(fmt::format("{}{}: {}", message_prefix(origin_of(where)), op,
                                    fmt::format(message, std::forward<Args>(args)...)));
  }

  [[nodiscard]] int position(const Tensor& x, const AxisRef& axis) const {
    return position_of(op, x, axis, where);
  }
  [[nodiscard]] AxisList positions(const Tensor& x, const Axes& axes) const {
    return positions_of(op, x, axes, where);
  }

  void require_assigned(const Input& x) const { assigned(x.tensor, op, x.role, where); }
  /// Whether any input is named. Throws if another is positional and no scalar.
  bool require_one_kind(std::initializer_list<Input> inputs) const;
  void require_one_dtype(const Input& a, const Input& b) const;
  void require_float(const Input& x) const;
  void require_integer(const Input& x) const;
  void require_scalar(const Input& x) const;
  /// Throws unless `x` has just the axes `names`, in any order. `owner` says whose those are.
  void require_axes(const Input& x, const Names& names, std::string_view owner) const;
  /// Throws if `x` has `axis`, which the op is to add to it.
  void require_new(const Input& x, Axis axis) const;

  /// `value`, which stands for `right`, with the extent of an axis of `left` on an axis of its own.
  /// The two must be equal; what cannot be proved now is checked at run time.
  [[nodiscard]] Value agree(const Input& left, int left_axis, const Input& right, int right_axis,
                            const Value& value) const;
  /// The same for each name that the two share, but for those in `except`.
  [[nodiscard]] Value agree(const Input& left, const Input& right, Value value,
                            const Names& except = {}) const;
};

std::optional<int> find_name(const Names& names, Axis axis);
/// Where each of `wanted` is in `names`, which has them all.
AxisList find_names(const Names& names, const Names& wanted);
/// The names at `positions`; none if there are no `names`.
Names pick_names(const Names& names, const AxisList& positions);
Names without(const Names& names, const Names& removed);
/// `first`, then those of `second` that are new.
Names united(const Names& first, const Names& second);
/// `base` with as many primes as make it differ from all of `taken`.
Axis fresh_axis(std::string_view base, const Names& taken);

/// `items`, with `count` of them from `first` on replaced by `others`.
template <class T>
std::vector<T> spliced(std::vector<T> items, int first, int count, const std::vector<T>& others) {
  const auto place = items.erase(items.begin() + first, items.begin() + first + count);
  items.insert(place, others.begin(), others.end());
  return items;
}

/// `value`, whose axes are `names`, with the axes `target`: in their order, and of extent 1 where
/// it lacks one. A scalar or a positional value stays as it is.
Value line_up(const Value& value, const Names& names, const Names& target);

/// `axis "pixel"`, or `axis 1`.
std::string axis_text(const Tensor& x, int position);
/// "[batch, pixel]".
std::string names_text(const Names& names);

}  // namespace plait::tensor
