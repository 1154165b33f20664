#pragma once

// Builders of primitives. They broadcast as NumPy does, and make no node for a move or a cast that
// changes nothing. Axes are positions from 0: front ends settle negative ones.

#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

Value parameter(std::string name, Type type);
Value constant(Array value);
Value constant(Scalar value);
/// A constant of rank 0.
Value scalar(DType dtype, double value);
/// The same, with the dtype of `x`.
Value like(const Value& x, double value);
Value full(const Shape& shape, Scalar value);
Value zeros(const Type& type);
Value iota(const Expr& extent);
/// The position along `axis` of each element of a tensor of `shape`.
Value positions(const Shape& shape, int axis, DType dtype);
Value from_extent(const Expr& extent);

/// i32 where that holds every number from 0 to `extent`, and otherwise i64.
DType position_dtype(const Expr& extent);

/// The value of every element, if `x` is a constant of one element seen through views.
std::optional<Scalar> uniform_value(const Value& x);

/// The extent to which `a` and `b` broadcast. Two different symbolic extents may turn out equal, or
/// either may be 1.
Expr broadcast_extent(const Expr& a, const Expr& b);
Shape broadcast_shape(const Shape& a, const Shape& b);
/// Adds leading axes as needed, and expands.
Value broadcast_to(const Value& x, const Shape& shape);

Value unary(UnaryOp op, const Value& x);
Value binary(BinaryOp op, const Value& a, const Value& b);
Value compare(CompareOp op, const Value& a, const Value& b);
Value select(const Value& condition, const Value& a, const Value& b);
Value cast(const Value& x, DType dtype);
Value bitcast(const Value& x, DType dtype);

Value operator-(const Value& x);
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);

Value reshape(const Value& x, const Shape& shape);
/// Inserts axes of extent 1. `axes` are their positions in the result.
Value unsqueeze(const Value& x, const AxisList& axes);
Value permute(const Value& x, const AxisList& order);
Value move_axis(const Value& x, int from, int to);
Value pad(const Value& x, std::vector<Expr> before, std::vector<Expr> after, const Value& fill);
/// `pad`, but a view where it is known only to crop.
Value pad_or_slice(const Value& x, std::vector<Expr> before, std::vector<Expr> after,
                   const Value& fill);
/// `count` positions of one axis: `start`, `start + step`, ...
Value slice(const Value& x, int axis, const Expr& start, const Expr& count, const Expr& step = 1);
Value flip(const Value& x, int axis);
/// Follows each position of `axis` with `step - 1` zeros.
Value interleave_zeros(const Value& x, int axis, const Expr& step);
/// `x` with the extents of `shape`, which are written differently but equal at run time.
Value with_shape(const Value& x, const Shape& shape);
Value concat(const std::vector<Value>& parts, int axis);
/// NumPy's `take`: the axes of `indices` stand in the place of `axis`.
Value take(const Value& x, const Value& indices, int axis);
/// The transpose of `take`: adds `updates`, which broadcast to the shape that `take` gives, to `x`.
Value scatter_add(const Value& x, const Value& indices, const Value& updates, int axis);

/// `axes` may come in any order. With `keep_axes`, they stay with extent 1.
Value reduce(BinaryOp op, const Value& x, AxisList axes, bool keep_axes = false);
Value mean(const Value& x, const AxisList& axes, bool keep_axes = false);
Value cumulate(BinaryOp op, const Value& x, int axis, bool reverse = false);
/// NumPy's `matmul`.
Value matmul(const Value& a, const Value& b);

}  // namespace plait::ir
