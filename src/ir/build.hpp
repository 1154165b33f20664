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
Value full(const Shape& shape, Scalar value);
Value iota(const Expr& extent);
Value from_extent(const Expr& extent);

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
/// `count` positions of one axis: `start`, `start + step`, ...
Value slice(const Value& x, int axis, const Expr& start, const Expr& count, const Expr& step = 1);
Value concat(const std::vector<Value>& parts, int axis);
/// NumPy's `take`: the axes of `indices` stand in the place of `axis`.
Value take(const Value& x, const Value& indices, int axis);

/// `axes` may come in any order. With `keep_axes`, they stay with extent 1.
Value reduce(BinaryOp op, const Value& x, AxisList axes, bool keep_axes = false);
Value mean(const Value& x, const AxisList& axes, bool keep_axes = false);
/// NumPy's `matmul`.
Value matmul(const Value& a, const Value& b);

}  // namespace plait::ir
