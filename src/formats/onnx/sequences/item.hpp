#pragma once

// What a name of a graph stands for: a tensor, a sequence or an optional. The last two exist only
// here, and are made of tensors.

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "ir/node.hpp"

namespace plait::onnx {

using ir::Expr;
using ir::Shape;
using ir::Value;
using Values = std::vector<Value>;

/// What some tensors have in common: the dtype, the rank, and perhaps extents.
struct Layout {
  DType dtype = DType::f32;
  std::vector<std::optional<Expr>> extents;

  bool operator==(const Layout&) const = default;
};

/// A sequence in one tensor, so that its length may be a symbol. If `layout` has all extents,
/// `parts` is the elements, stacked. Otherwise it is their contents in one list, and then their
/// shapes, as i64[length, rank].
struct TensorList {
  Layout layout;
  Values parts;

  [[nodiscard]] const Expr& length() const { return parts.back().shape()[0]; }
};

/// A tensor that is cut into parts along an axis.
struct Split {
  Value whole;
  int axis = 0;
  /// Both are i64[parts].
  Value lengths;
  Value starts;
  /// The length of each part but the last, if that is how they were asked for.
  std::optional<Expr> size;
};

struct Item {
  Item() = default;
  Item(Value tensor) : content(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  explicit Item(Values list) : content(std::move(list)) {}
  explicit Item(TensorList tensor_list) : content(std::move(tensor_list)) {}

  /// The content if it is a `T`, and otherwise null.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&content);
  }
  [[nodiscard]] bool is_absent() const { return content.index() == 0; }

  /// Nothing is an empty optional, or an input that is left out. Any other optional is its element.
  std::variant<std::monostate, Value, Values, TensorList> content;
  /// For an optional that may turn out empty: a bool of rank 0. The content is then a stand-in.
  std::optional<Value> is_present;
  /// For a sequence that is still as SplitToSequence gave it. An element is then a slice, wherever
  /// its position comes from.
  std::optional<Split> split;
};
using Items = std::vector<Item>;

}  // namespace plait::onnx
