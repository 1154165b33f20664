// The experimental ops that ONNX dropped in opset 10, and that ONNX Runtime still runs. Converters
// from Core ML and Keras wrote them. DynamicSlice is with Slice.

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/layers/activation.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/activation.hpp"

namespace plait::onnx {
namespace {

template <Value (*formula)(Call&, const Value&)>
Value in_f32(Call& call) {
  return widely(call.float_input(0), [&](const Value& x) { return formula(call, x); });
}

Value affine(Call& call, const Value& x) { return named_activation(call, "Affine", x); }
Value scaled_tanh(Call& call, const Value& x) { return named_activation(call, "ScaledTanh", x); }
Value scale_op(Call& call, const Value& x) { return x * call.real("scale", 1); }

Value parametric_softplus(Call& call, const Value& x) {
  return ops::softplus(x * call.real("beta")) * call.real("alpha");
}

Value image_scaler(Call& call, const Value& x) {
  require_rank(x, 2);
  if (!call.has("bias")) return scale_op(call, x);
  const Value bias = cast(list_constant(call.reals("bias")), x.dtype());
  call.require(Relation::equal, x.shape()[1], bias.shape()[0], "the channels and the biases");
  return scale_op(call, x) + broadcast_to(along(bias, 1, x.rank()), x.shape());
}

/// `border` is left, top, right and bottom. `scale` is the result's height and width, and then the
/// last two borders do not count.
Value crop(Call& call) {
  Value x = call.input(0);
  require_rank(x, 4, 4);
  const Integers border = call.integers("border");
  const Integers size = call.integers("scale", Integers{});
  require_length(border.size(), 4, "border");
  if (!size.empty()) require_length(size.size(), 2, "scale");
  for (const int axis : {2, 3}) {
    const Expr before = border[3 - axis];
    const Expr count = size.empty() ? x.shape()[axis] - before - border[5 - axis] : size[axis - 2];
    x = slice(x, axis, before, count);
  }
  return x;
}

}  // namespace

OpRows legacy_ops() {
  return {
      {"Affine", in_f32<affine>},
      {"Crop", crop},
      {"ImageScaler", in_f32<image_scaler>},
      {"ParametricSoftplus", in_f32<parametric_softplus>},
      {"Scale", in_f32<scale_op>},
      {"ScaledTanh", in_f32<scaled_tanh>},
  };
}

}  // namespace plait::onnx
