// The layers that ONNX has an operator for. Any other composite is written as its body.

#include <algorithm>

#include "formats/onnx/export/arithmetic.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ir/build.hpp"
#include "ir/packed/factors.hpp"
#include "ops/layers/epsilon.hpp"
#include "ops/math/reduction.hpp"

namespace plait::onnx::writer {
namespace {

using Layer = std::optional<View>;

Layer activation(const Site& at, const char* type, bool takes_f64, Attributes attributes = {}) {
  const View& x = at.operand(0);
  const DType dtype = x.var.dtype;
  if (!is_float(dtype) || (dtype == DType::f64 && !takes_f64)) return std::nullopt;
  return x.of(convert(operate(type, {widen(x.var)}, std::move(attributes)), dtype));
}

AxisList with_axes_last(const View& x, const AxisList& axes) {
  return ir::joined(ir::other_axes(x.rank(), axes), axes);
}

Layer softmax(const Site& at, const char* type, const AxisList& axes) {
  if (axes.size() == 1) {
    const View x = spread(at.extents, at.operand(0), axes);
    return x.of(
        convert(operate(type, {widen(x.var)}, {{"axis", x.sources[axes[0]]}}), x.var.dtype));
  }
  const View& x = at.operand(0);
  const AxisList order = with_axes_last(x, axes);
  const Shape shape = ir::pick(x.shape, order);
  const Shape rows = ir::joined(ir::first_of(shape, shape.size() - axes.size()),
                                {product(ir::pick(x.shape, axes))});
  const Var scores = reshaped(at.extents, widen(dense(at.extents, x, order)), shape, rows);
  const Var y = reshaped(at.extents, operate(type, {scores}), rows, shape);
  return laid_out(convert(y, x.var.dtype), x.shape, order);
}

Var ones(const Site& at, const Shape& shape) {
  return filled(at.extents, shape, traits(DType::f32).one);
}

Layer normalization(const ir::Composite& op, const Site& at) {
  const View& x = at.operand(0);
  const DType dtype = x.var.dtype;
  const double epsilon = ops::epsilon_of(*op.body);
  if (widened(dtype) != DType::f32 || op.axes.empty() || epsilon <= 0) return std::nullopt;
  const Attribute stated = {"epsilon", static_cast<float>(epsilon)};
  const Shape extents = ir::pick(x.shape, op.axes);
  const bool is_fixed = ir::static_extents(extents).has_value();
  if (op.axes == ir::axis_range(2, x.rank()) && x.shape[1].constant() &&
      (op.axes.size() > 1 || !is_fixed)) {
    const Vars inputs = {widen(dense(at.extents, x)), ones(at, {x.shape[1]}),
                         filled(at.extents, {x.shape[1]}, traits(DType::f32).zero)};
    return whole(convert(operate("InstanceNormalization", inputs, {stated}), dtype), x.shape);
  }
  // ONNX Runtime refuses to normalize no elements.
  if (!is_fixed || product(extents) == 0) return std::nullopt;
  const AxisList order = with_axes_last(x, op.axes);
  const Vars inputs = {widen(dense(at.extents, x, order)), ones(at, extents)};
  const Var y = operate("LayerNormalization", inputs, {{"axis", -std::ssize(op.axes)}, stated});
  return laid_out(convert(y, dtype), x.shape, order);
}

/// Loading checks the bodies of the other kinds, but no rule relies on this one's.
bool is_standard_argmax(const ir::Composite& op) {
  const Values& parameters = op.body->parameters();
  if (parameters.size() != 1 || op.axes.size() != 1 || op.axes[0] < 0 ||
      op.axes[0] >= parameters[0].rank() || parameters[0].shape()[op.axes[0]] == 0) {
    return false;
  }
  const ir::Value standard = ops::argmax(parameters[0], op.axes[0]);
  return std::ranges::equal(
      standard.as<ir::Composite>()->body->nodes(), op.body->nodes(),
      [](const ir::NodePtr& a, const ir::NodePtr& b) { return same_op(a->op(), b->op()); });
}

Layer argmax(const ir::Composite& op, const Site& at) {
  if (!is_standard_argmax(op)) return std::nullopt;
  const Var x = to_ordered(dense(at.extents, at.operand(0)));
  const int axis = op.axes[0];
  const auto position = [&](const Var& keys) {
    return at.graph.add("ArgMax", DType::i64, {keys}, {{"axis", axis}, {"keepdims", 0}});
  };
  if (!is_float(x.dtype)) return whole(position(x), at.shape());
  // The first NaN wins.
  const Var flags = convert(test("IsNaN", {x}), DType::u8);
  const Var any = operate("ReduceMax", {flags, at.graph.list({axis})}, {{"keepdims", 0}});
  return whole(select(convert(any, DType::boolean), position(flags), position(x)), at.shape());
}

/// `QuantizeLinear` or `DequantizeLinear`, where the scale varies along one axis at most.
Layer linear_quantization(const Site& at, const char* type, DType real) {
  const View& scale = at.operand(1);
  const View& zero = at.operand(2);
  // `vmap` may have given only some of the operands its axis.
  if (at.operand(0).shape != at.shape() || scale.shape != at.shape() || zero.shape != at.shape()) {
    return std::nullopt;
  }
  const DType code = zero.var.dtype;
  // At later opsets, ONNX Runtime's rewrites of signed codes can leave a graph that it refuses.
  const bool is_byte = code == DType::u8 || (code == DType::i8 && at.graph.opset() == usual_opset);
  const bool is_bias = code == DType::i32 && ir::is_all_zeros(at.node.operands()[2]);
  AxisList axes = ir::axis_range(0, scale.rank());
  std::erase_if(axes, [&](int axis) { return scale.held(axis) == 1 && zero.held(axis) == 1; });
  const DType given = at.operand(0).var.dtype;
  if (real != DType::f32 || scale.var.dtype != real || (given != real && given != code) ||
      (!is_byte && !is_bias) || axes.size() > 1) {
    return std::nullopt;
  }
  const Vars inputs = {dense(at.extents, at.operand(0)), dense(at.extents, scale, axes),
                       dense(at.extents, zero, axes)};
  Attributes attributes;
  if (!axes.empty()) attributes.push_back({"axis", axes[0]});
  return whole(at.graph.add(type, at.type().dtype, inputs, attributes), at.shape());
}

Layer standard_layer(const ir::Composite& op, const Site& at) {
  const std::string& kind = op.kind;
  if (kind == "relu") return activation(at, "Relu", true);
  if (kind == "sigmoid") return activation(at, "Sigmoid", true);
  if (kind == "softplus") return activation(at, "Softplus", false);
  if (kind == "gelu") return activation(at, "Gelu", false);
  if (kind == "gelu_tanh") return activation(at, "Gelu", false, {{"approximate", "tanh"}});
  if (kind == "softmax") return softmax(at, "Softmax", op.axes);
  if (kind == "log_softmax") return softmax(at, "LogSoftmax", op.axes);
  if (kind == "standardize") return normalization(op, at);
  if (kind == "argmax") return argmax(op, at);
  if (kind == "quantize") return linear_quantization(at, "QuantizeLinear", at.operand(0).var.dtype);
  if (kind == "dequantize") return linear_quantization(at, "DequantizeLinear", at.type().dtype);
  return std::nullopt;
}

/// What `x` is a rearrangement of, if nothing else reads it on the way.
std::optional<ir::Value> sole_source(const Site& at, ir::Value x) {
  for (; at.uses.count(x) == 1; x = ir::Value(x.operand(0))) {
    if (x.as<ir::Permute>() == nullptr && x.as<ir::Reshape>() == nullptr) return x;
  }
  return std::nullopt;
}

/// `factors` as a weight for the stored axes of `y` from `first` to before `end`, if it varies
/// along no others.
std::optional<Var> weight_for(const Site& at, const View& y, const View& factors, int first,
                              int end) {
  AxisList order(end - first, no_axis);
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int source = y.sources[axis];
    const bool is_inside = source >= first && source < end;
    if (is_inside ? y.held(axis) != y.shape[axis] : factors.held(axis) != 1) return std::nullopt;
    if (is_inside) order[source - first] = axis;
  }
  return dense(at.extents, factors, order);
}

/// A bias for a `Conv`, or a scale or a bias for a `LayerNormalization`.
Layer with_weight(BinaryOp kind, const Site& at, const View& y, const View& factors) {
  std::optional<Operator> layer = at.graph.producer(y.var);
  if (!layer || layer->inputs.size() != 2) return std::nullopt;
  const int rank = static_cast<int>(y.stored.size());
  std::optional<Var> weight;
  if (layer->type == "Conv" && kind == BinaryOp::add) {
    weight = weight_for(at, y, factors, 1, 2);
  } else if (layer->type == "LayerNormalization") {
    const int first = rank + static_cast<int>(std::get<std::int64_t>(layer->attributes[0].value));
    const bool has_scale = layer->inputs[1].id != ones(at, ir::rest_of(y.stored, first)).id;
    if (kind == BinaryOp::add || !has_scale) weight = weight_for(at, y, factors, first, rank);
  }
  if (!weight) return std::nullopt;
  layer->inputs.resize(kind == BinaryOp::add ? 2 : 1);
  return y.of(operate(layer->type, ir::joined(layer->inputs, {*weight}), layer->attributes));
}

/// A sum that is divided by the number of its terms.
Layer as_mean(const Site& at, const ir::Value& sums) {
  const ir::Value& divisor = at.node.operands()[1];
  const auto divides_by = [&](const Expr& count) {
    const std::optional<Scalar> number = ir::uniform_value(divisor);
    return number && count.constant().value_or(0) > 0 &&
           number->to_double() == static_cast<double>(count.offset());
  };
  const View& y = at.operand(0);
  if (const auto* op = sums.as<ir::Reduce>()) {
    const std::optional<Operator> sum = at.graph.producer(y.var);
    if (!sum || sum->type != "ReduceSum" || op->kind != BinaryOp::add || op->axes.empty() ||
        !divides_by(product(ir::pick(sums.operand(0).shape(), op->axes)))) {
      return std::nullopt;
    }
    return y.of(operate("ReduceMean", sum->inputs));
  }
  const auto* op = sums.as<ir::Pool>();
  if (op == nullptr || op->kind != BinaryOp::add || op->compute || sums != at.node.operands()[0]) {
    return std::nullopt;
  }
  Expr taps = 1;
  for (const ir::WindowAxis& axis : op->window) taps = taps * axis.kernel;
  // Without the padding, the counts are the same pool of ones.
  const ir::Value& counts = divisor.as<ir::Expand>() != nullptr ? divisor.operand(0) : divisor;
  const ir::Value& image = sums.operand(0);
  const auto spatial = ir::axis_range(1, image.rank() - 1);
  const bool counts_elements =
      same_op(counts.node->op(), sums.node->op()) &&
      ir::uniform_value(counts.operand(0)) == traits(image.dtype()).one &&
      ir::pick(counts.operand(0).shape(), spatial) == ir::pick(image.shape(), spatial);
  if (!counts_elements && !divides_by(taps)) return std::nullopt;
  return average_pool(*op, at.view(image), at.shape(), !counts_elements, at.extents);
}

}  // namespace

Views write(const ir::Composite& op, const Site& at) {
  // A norm has a second result, which only its gradient reads.
  const auto is_read = [&](const ir::Value& y) { return y.index > 0 && at.uses.count(y) > 0; };
  if (std::ranges::none_of(results_of(at.shared), is_read)) {
    if (Layer layer = standard_layer(op, at)) return {*std::move(layer)};
  }
  return at.writer.write(*op.body, at.operands());
}

std::optional<View> joined_to_layer(const ir::Binary& op, const Site& at) {
  if (!is_float(at.type().dtype)) return std::nullopt;
  const Values& operands = at.node.operands();
  if (op.kind == BinaryOp::div) {
    const std::optional<ir::Value> sums = sole_source(at, operands[0]);
    return sums ? as_mean(at, *sums) : std::nullopt;
  }
  if (op.kind != BinaryOp::add && op.kind != BinaryOp::mul) return std::nullopt;
  for (const int side : {0, 1}) {
    if (!sole_source(at, operands[side])) continue;
    if (Layer layer = with_weight(op.kind, at, at.operand(side), at.operand(1 - side)))
      return layer;
  }
  return std::nullopt;
}

}  // namespace plait::onnx::writer
