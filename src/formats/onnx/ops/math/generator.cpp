// Ops that make a tensor from attributes, shapes and scalars.

#include <algorithm>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

Value constant(Call& call) {
  if (call.has("value_int")) return ir::from_extent(call.integer("value_int"));
  if (call.has("value_float")) return ir::scalar(DType::f32, call.real("value_float"));
  if (call.has("value_ints")) return list_constant(call.integers("value_ints"));
  if (call.has("value_floats")) return list_constant(call.reals("value_floats"));
  if (call.has("sparse_value")) return call.tensor("sparse_value");
  if (!call.has("value")) call.refuse_unread();  // Names a string.
  return call.tensor("value");
}

Value constant_of_shape(Call& call) {
  const Value fill = call.has("value") ? single(call.tensor("value")) : ir::scalar(DType::f32, 0);
  return broadcast_to(fill, call.extents(call.input(0), "shape"));
}

Value shape(Call& call) {
  const Value& x = call.input(0);
  const auto bound = [&](std::string_view name, int fallback) {
    const std::int64_t axis = call.integer(name, fallback);
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t end = bound("end", x.rank());
  Values parts;
  for (std::int64_t axis = bound("start", 0); axis < end; ++axis) {
    parts.push_back(reshape(call.extent_value(x.shape()[axis]), {1}));
  }
  return parts.empty() ? list_constant(Integers{}) : concat(parts, 0);
}

Value range_length(const Value& start, const Value& limit, const Value& delta) {
  if (is_float(start.dtype())) {
    const Value steps = cast(limit - start, DType::f64) / cast(delta, DType::f64);
    return max(cast(ceil(steps), DType::i64), 0);
  }
  constexpr double longest_step = 0x1p62;  // A longer one would overflow the rounding up.
  const Value span = max(select(delta < 0, start - limit, limit - start), 0);
  return ceil_quotient(span, abs(min(max(delta, -longest_step), longest_step)));
}

Value range(Call& call) {
  call.ignore("stash_type");
  const DType dtype = call.input(0).dtype();
  const auto input = [&](std::size_t position) {
    return cast(single(call.input(position)), is_float(dtype) ? widened(dtype) : DType::i64);
  };
  const Value start = input(0);
  const Value delta = call.optional_input(2) ? input(2) : like(start, 1);
  call.extent(~equal(delta, 0), "delta != 0", 1);
  const Expr length = call.extent(range_length(start, input(1), delta), "length");
  Value values = cast(ir::iota(length), start.dtype());
  if (uniform_value(delta) != traits(delta.dtype()).one) values = values * delta;
  if (uniform_value(start) != traits(start.dtype()).zero) values = values + start;
  return cast(values, dtype);
}

/// For the last two axes of `x`: 0 on the main diagonal, and positive above it.
Value diagonal_numbers(const Value& x) {
  const Value rows = along(ir::iota(x.shape()[x.rank() - 2]), 0, 2);
  return ir::iota(x.shape().back()) - rows;
}

Value eye_like(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2, 2);
  const DType dtype = call.has("dtype") ? to_dtype(call.integer("dtype")) : x.dtype();
  return cast(equal(diagonal_numbers(x), ir::from_extent(call.integer("k", 0))), dtype);
}

Value trilu(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const Value k = single(call.optional_input(1).value_or(ir::from_extent(0)));
  const CompareOp side =
      call.flag("upper", true) ? CompareOp::greater_equal : CompareOp::less_equal;
  return select(compare(side, diagonal_numbers(x), k), x, like(x, 0));
}

Value one_hot(Call& call) {
  const Value indices = cast(call.input(0), DType::i64);
  const Expr depth = call.extent(cast(single(call.input(1)), DType::i64), "depth");
  const Values values = call.items(call.input(2), "values");
  require_length(values.size(), 2, "values");
  const int rank = indices.rank() + 1;
  const int axis = settle_axis(call.integer("axis", -1), rank);
  const Value end = ir::from_extent(call.opset() < 11 ? 0 : depth);
  const Value wrapped = select(indices < 0, indices + end, indices);
  const Value is_hot = equal(unsqueeze(wrapped, {axis}), along(ir::iota(depth), axis, rank));
  return select(is_hot, values[1], values[0]);
}

}  // namespace

OpRows generator_ops() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"OneHot", one_hot},
      {"Range", range},
      {"Range", range, microsoft_domain},
      {"Shape", shape},
      {"Size", [](Call& call) { return call.extent_value(call.input(0).type().elements()); }},
      {"Trilu", trilu},
      {"Trilu", trilu, microsoft_domain},
  };
}

}  // namespace plait::onnx
