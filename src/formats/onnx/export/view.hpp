#pragma once

// Plait's graph spells out each broadcast, and its convolutions are channels-last. ONNX broadcasts
// by itself, and has the channels first. So a permute, an expand or a new axis of extent 1 writes
// nothing: it changes a view, and each operator asks for the layout that it needs.
//
//     permute(conv(permute(x), permute(w)) + expand(b))   becomes   Conv(x, w, b)

#include "formats/onnx/export/extents.hpp"

namespace plait::onnx::writer {

/// Stands for an axis of extent 1 that a tensor does not have.
inline constexpr int no_axis = -1;

/// A value of Plait's graph, as a tensor of the file.
struct View {
  Var var;
  /// The shape of `var`.
  Shape stored;
  /// For each axis of the value, an axis of `var` or `no_axis`. Its other axes have extent 1.
  AxisList sources;
  /// The value's shape.
  Shape shape;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  /// The extent that `var` has for an axis of the value: the value's, or 1.
  [[nodiscard]] Expr held(int axis) const;
  [[nodiscard]] Shape held(const AxisList& axes) const;
  /// The same view of a tensor of the same shape.
  [[nodiscard]] View of(const Var& other) const { return {other, stored, sources, shape}; }
};
using Views = std::vector<View>;

/// All of `var`, which has that shape.
View whole(const Var& var, const Shape& shape);
/// A value of `shape`, whose axes `var` has in this `order`.
View laid_out(const Var& var, const Shape& shape, const AxisList& order);
/// `scalar` at each position of `shape`.
View repeated(const Var& scalar, const Shape& shape);
View permuted(const View& x, const AxisList& order);
/// Nothing unless only axes of extent 1 come and go, or `x` repeats one element.
std::optional<View> regrouped(const View& x, const Shape& shape);

/// A tensor with the axes of `x` that `order` lists, and with nothing repeated. Any other axis must
/// be held once.
Var compact(const View& x, const AxisList& order);
/// The same, with the full extents.
Var dense(Extents& extents, const View& x, const AxisList& order);
Var dense(Extents& extents, const View& x);
/// `x`, stored with the full extent of each of `axes`.
View spread(Extents& extents, const View& x, const AxisList& axes);

/// `Reshape`, unless the shapes are the same.
Var reshaped(Extents& extents, const Var& x, const Shape& from, const Shape& to);

/// `ConstantOfShape`.
Var filled(Extents& extents, const Shape& shape, Scalar value);

Integers to_integers(const AxisList& axes);

}  // namespace plait::onnx::writer
