#pragma once

// Elementwise ops on the file's tensors, which broadcast.

#include <optional>

#include "base/arithmetic.hpp"
#include "formats/onnx/export/graph.hpp"

namespace plait::onnx::writer {

// ONNX's operators as they are.

/// Its result has the dtype of its first input.
Var operate(const std::string& type, const Vars& inputs, Attributes attributes = {});
/// Its result is a bool.
Var test(const std::string& type, const Vars& inputs);
/// `Cast`, unless `x` has that dtype.
Var convert(const Var& x, DType dtype);
/// A constant of rank 0, with the dtype of `x`.
Var like(const Var& x, double value);

/// f32, f64, i32, i64 or u8: the nearest dtype for which ONNX Runtime has nearly every operator. A
/// cast there and back changes nothing.
DType common_dtype(DType dtype);
Var widen(const Var& x);
/// `x` in its common dtype, with its elements in the same order; and the way back.
Var to_ordered(const Var& x);
Var from_ordered(const Var& x, DType dtype);

// Plait's ops, for every dtype, and with docs/reference/numbers.md's answers where ONNX has none.

Var unary(UnaryOp op, const Var& x);
/// If all of `b` is `known` to be one number, it may need no guard.
Var binary(BinaryOp op, const Var& a, const Var& b, std::optional<Scalar> known = std::nullopt);
Var compare(CompareOp op, const Var& a, const Var& b);
Var select(const Var& condition, const Var& a, const Var& b);
Var cast(const Var& x, DType dtype);
Var bitcast(const Var& x, DType dtype);

/// `y`, a maximum or a minimum of elements of `x`, but NaN where one of those is: ONNX Runtime's
/// extremes skip a NaN. `any` takes the maximum of u8 flags over the same elements.
Var passing_nan(const Var& y, const Var& x, const std::function<Var(const Var&)>& any);

}  // namespace plait::onnx::writer
