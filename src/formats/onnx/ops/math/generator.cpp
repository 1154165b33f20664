// Ops that make a tensor from attributes, shapes and scalars.

#include <algorithm>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/math/creation.hpp"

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

Value range(Call& call) {
  call.ignore("stash_type");
  const Value start = single(call.input(0));
  return ops::arange(call, start, single(call.input(1)), optional_single(call, 2));
}

Value eye_like(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2, 2);
  const DType dtype = call.has("dtype") ? to_dtype(call.integer("dtype")) : x.dtype();
  return cast(ops::eye(x.shape()[0], x.shape()[1], ir::from_extent(call.integer("k", 0))), dtype);
}

Value trilu(Call& call) {
  const Value& x = call.input(0);
  const Value k = optional_single(call, 1).value_or(ir::from_extent(0));
  return call.flag("upper", true) ? ops::upper_triangle(x, k) : ops::lower_triangle(x, k);
}

Value one_hot(Call& call) {
  const Value indices = cast(call.input(0), DType::i64);
  const Expr depth = call.extent(cast(single(call.input(1)), DType::i64), "depth");
  const Values values = call.items(call.input(2), "values");
  require_length(values.size(), 2, "values");
  const int axis = settle_axis(call.integer("axis", -1), indices.rank() + 1);
  const Value end = ir::from_extent(call.opset() < 11 ? 0 : depth);
  const Value wrapped = select(indices < 0, indices + end, indices);
  return select(ops::one_hot(wrapped, depth, axis), values[1], values[0]);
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
