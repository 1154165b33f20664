// Matrix products, convolutions and pools.

#include <algorithm>
#include <limits>

#include "formats/onnx/export/arithmetic.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/weights/facts.hpp"
#include "ir/windows.hpp"

namespace plait::onnx::writer {
namespace {

/// The inputs of `MatMulInteger` or `ConvInteger`. On x86 without VNNI, ONNX Runtime's sums
/// saturate unless both operands are unsigned, so a signed one gets a zero point.
Vars unsigned_factors(const Var& a, const Var& b) {
  if (a.dtype == DType::u8 && b.dtype == DType::u8) return {a, b};
  Vars factors;
  Vars zero_points;
  for (const Var& x : {a, b}) {
    const Var bytes = convert(x, DType::u8);
    zero_points.push_back(like(bytes, x.dtype == DType::u8 ? 0 : 128));
    factors.push_back(x.dtype == DType::u8 ? x
                                           : operate("BitwiseXor", {bytes, zero_points.back()}));
  }
  return ir::joined(factors, zero_points);
}

Var matrix_product(const Var& a, const Var& b, DType dtype, const Expr& depth) {
  // For a depth of 0, ONNX Runtime's `MatMulInteger` leaves its result unwritten.
  if (byte_size(a.dtype) == 1 && prove_less(0, depth)) {
    return a.graph->add("MatMulInteger", dtype, unsigned_factors(a, b));
  }
  const DType inner = common_dtype(dtype);
  return convert(operate("MatMul", {convert(a, inner), convert(b, inner)}), dtype);
}

/// Whether attributes can state the window, but for its padding and a convolution's kernel.
bool has_fixed_steps(const ir::Window& window, const View& x) {
  constexpr std::size_t most_axes = 3;
  const auto is_fixed = [](const ir::WindowAxis& axis) {
    return axis.stride.constant() && axis.dilation.constant();
  };
  return !window.empty() && window.size() <= most_axes && std::ranges::all_of(window, is_fixed) &&
         product(x.shape) != 0;
}

bool has_fixed_kernel(const ir::Window& window) {
  return std::ranges::all_of(window,
                             [](const auto& axis) { return axis.kernel.constant().has_value(); });
}

bool is_dilated(const ir::Window& window) {
  return std::ranges::any_of(window, [](const auto& axis) { return axis.dilation != 1; });
}

bool has_fixed_padding(const ir::WindowAxis& axis) {
  return axis.before.constant().value_or(-1) >= 0 && axis.after.constant().value_or(-1) >= 0;
}

/// A pool's padding must leave an element in each window.
bool has_narrow_padding(const ir::WindowAxis& axis) {
  const Expr limit = axis.dilation == 1 ? axis.kernel : 1;
  return has_fixed_padding(axis) && prove_less(axis.before, limit) && prove_less(axis.after, limit);
}

/// Where a strided window is larger than the padded image, the result is empty. ONNX Runtime rounds
/// its count of windows toward zero, and would give a partial one.
void require_a_whole_window(Extents& extents, const View& x, const ir::Window& window) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    const ir::WindowAxis& axis = window[i];
    if (axis.stride == 1) continue;
    extents.require({ir::Check::Relation::less_equal, (axis.kernel - 1) * axis.dilation + 1,
                     axis.before + x.shape[i + 1] + axis.after, "a window must fit its image"});
  }
}

struct Windowed {
  /// With its channels first.
  Var image;
  Attributes attributes;
};

/// The padding is an attribute if `is_stated`, and is otherwise added as `fill`.
Windowed windowed(Extents& extents, const View& x, const ir::Window& window, bool is_stated,
                  Scalar fill) {
  const auto list = [&](Expr ir::WindowAxis::* field) {
    Shape values;
    for (const ir::WindowAxis& axis : window) values.push_back(axis.*field);
    return values;
  };
  const auto numbers = [&](Expr ir::WindowAxis::* field) {
    return ir::static_extents(list(field)).value();
  };
  require_a_whole_window(extents, x, window);
  const AxisList order = ir::to_channels_first(x.rank());
  View image = whole(widen(dense(extents, x, order)), ir::pick(x.shape, order));
  Attributes attributes = {{"strides", numbers(&ir::WindowAxis::stride)}};
  if (is_dilated(window)) attributes.push_back({"dilations", numbers(&ir::WindowAxis::dilation)});
  if (has_fixed_kernel(window)) {
    attributes.push_back({"kernel_shape", numbers(&ir::WindowAxis::kernel)});
  }
  if (is_stated) {
    attributes.push_back(
        {"pads", ir::joined(numbers(&ir::WindowAxis::before), numbers(&ir::WindowAxis::after))});
  } else {
    image = padded(extents, image, ir::joined({0, 0}, list(&ir::WindowAxis::before)),
                   ir::joined({0, 0}, list(&ir::WindowAxis::after)),
                   x.var.graph->literal(plait::cast(fill, image.var.dtype)));
  }
  return {dense(extents, image), attributes};
}

ir::Value behind_views(ir::Value x) {
  while (is_view(x.node->op())) x = ir::Value(x.operand(0));
  return x;
}

/// Whether `x` is integers times a finite scale. Runtimes then pool the integers, if nothing
/// stands between.
bool is_dequantized(const ir::Value& x) {
  const ir::Value source = behind_views(x);
  return as_composite(source, "dequantize") != nullptr && source.dtype() == DType::f32 &&
         is_integer(source.operand(0).dtype()) &&
         ir::ask(behind_views(source.operand(1)), {ir::Question::Kind::is_moderate});
}

/// ONNX Runtime's pool skips a NaN, and may give the lowest finite number for minus infinity. A
/// second pool finds those windows.
Var max_pool(const Windowed& input, bool is_finite) {
  const auto pool = [&](const Var& image) { return operate("MaxPool", {image}, input.attributes); };
  const Var& x = input.image;
  if (is_finite) return pool(x);
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Var kinds = operate("Sub", {convert(test("IsNaN", {x}), DType::f32),
                                    convert(test("Equal", {x, like(x, -infinity)}), DType::f32)});
  // What to add for the kinds 0, 1 and -1.
  const Array terms =
      Array::from<float>({-0.0F, std::numeric_limits<float>::quiet_NaN(), -infinity}, {3});
  const Var table = convert(x.graph->literal(terms), x.dtype);
  return operate("Add", {pool(x), operate("Gather", {table, convert(pool(kinds), DType::i32)})});
}

View channels_first(const Var& y, const Shape& shape) {
  return laid_out(y, shape, ir::to_channels_first(static_cast<int>(shape.size())));
}

/// The kernel's axes among those of `ir::patches`.
AxisList tap_axes(const ir::Window& window) {
  AxisList axes;
  for (int i = 0; i < std::ssize(window); ++i) axes.push_back(2 * i + 2);
  return axes;
}

/// Padding times an infinite weight is NaN, but ONNX Runtime may skip the padding.
bool may_be_infinite(const ir::Value& kernels) {
  const ir::Value weights = behind_views(kernels);
  return is_float(weights.dtype()) && ir::is_stored(weights) &&
         !ir::ask(weights, {ir::Question::Kind::is_moderate});
}

ir::Value conv_by_patches(const ir::Conv& op, const ir::Value& x, const ir::Value& weights) {
  const auto by_group = [&](const ir::Value& v) {
    const Shape last = {op.groups, floor_div(v.shape().back(), op.groups)};
    return ir::reshape(v, ir::joined(ir::first_of(v.shape(), v.rank() - 1), last));
  };
  const int count = static_cast<int>(op.window.size());
  const ir::Value covered = by_group(ir::patches(x, op.window, ir::like(x, 0)));
  const ir::Contract sums = {{covered.rank() - 2},
                             {count + 1},
                             ir::joined(tap_axes(op.window), {covered.rank() - 1}),
                             ir::axis_range(0, count + 1)};
  return ir::move_axis(ir::make(sums, {covered, by_group(weights)}), 0, count + 1);
}

}  // namespace

View write(const ir::Contract& op, const Site& at) {
  const View& left = at.operand(0);
  const View& right = at.operand(1);
  const AxisList rows = op.left_rest(left.rank());
  const AxisList columns = op.right_rest(right.rank());
  const Expr depth = product(ir::pick(left.shape, op.left_sum));
  const DType dtype = at.type().dtype;
  if (depth == 0) return repeated(at.graph.literal(traits(dtype).zero), at.shape());
  if (op.left_batch.empty() && op.left_sum.size() == 1 && columns.size() == 1 && !rows.empty()) {
    const Var a = dense(at.extents, left, ir::joined(rows, op.left_sum));
    const Var b = dense(at.extents, right, ir::joined(op.right_sum, columns));
    return whole(matrix_product(a, b, dtype, depth), at.shape());
  }

  // `MatMul` broadcasts the batch, so only the left operand needs all of it.
  const auto matrices = [&](const View& x, const AxisList& batch, const AxisList& first,
                            const AxisList& second, bool needs_batch) {
    const AxisList own = ir::joined(first, second);
    const AxisList order = ir::joined(batch, own);
    const View full = spread(at.extents, x, needs_batch ? order : own);
    const Shape matrix = {product(full.held(first)), product(full.held(second))};
    return reshaped(at.extents, compact(full, order), full.held(order),
                    ir::joined(full.held(batch), matrix));
  };
  const Shape batch = ir::pick(left.shape, op.left_batch);
  const bool is_right_full = right.held(op.right_batch) == batch;
  const Var a = matrices(left, op.left_batch, rows, op.left_sum, !is_right_full);
  const Var b = matrices(right, op.right_batch, op.right_sum, columns, false);
  const Shape matrix = {product(ir::pick(left.shape, rows)),
                        product(ir::pick(right.shape, columns))};
  const View y = whole(matrix_product(a, b, dtype, depth), ir::joined(batch, matrix));
  return whole(reshaped(at.extents, y.var, y.shape, at.shape()), at.shape());
}

View write(const ir::Conv& op, const Site& at) {
  const View& x = at.operand(0);
  const View& weights = at.operand(1);
  const bool is_bytes = byte_size(x.var.dtype) == 1 && prove_less(0, product(weights.shape));
  if (!has_fixed_steps(op.window, x) || (widened(x.var.dtype) != DType::f32 && !is_bytes) ||
      may_be_infinite(at.node.operands()[1])) {
    return at.instead(
        [&](const Values& v, ir::Effects&) { return conv_by_patches(op, v[0], v[1]); });
  }
  auto [image, attributes] = windowed(at.extents, x, op.window,
                                      std::ranges::all_of(op.window, has_fixed_padding), Scalar());
  attributes.push_back({"group", op.groups});
  const int count = static_cast<int>(op.window.size());
  const Var kernels =
      widen(dense(at.extents, weights, ir::joined({count + 1, count}, ir::axis_range(0, count))));
  const DType dtype = at.type().dtype;
  const Var y =
      is_bytes ? at.graph.add("ConvInteger", dtype, unsigned_factors(image, kernels), attributes)
               : convert(operate("Conv", {image, kernels}, attributes), dtype);
  return channels_first(y, at.shape());
}

View write(const ir::Pool& op, const Site& at) {
  const View& x = at.operand(0);
  const DType dtype = x.var.dtype;
  const bool is_plain = has_fixed_steps(op.window, x) && has_fixed_kernel(op.window);
  const bool is_narrow = std::ranges::all_of(op.window, has_narrow_padding);
  const bool is_bytes = dtype == DType::i8 || dtype == DType::u8;
  if (op.kind == BinaryOp::max && is_plain && (is_float(dtype) || (is_bytes && is_narrow))) {
    const Windowed input = windowed(at.extents, x, op.window, is_narrow, traits(dtype).lowest);
    const bool is_finite = is_narrow && (is_bytes || is_dequantized(at.node.operands()[0]));
    return channels_first(convert(max_pool(input, is_finite), dtype), at.shape());
  }

  const std::optional<std::int64_t> channels = x.shape.back().constant();
  return at.instead([&](const Values& v, ir::Effects&) {
    if (op.kind == BinaryOp::add && is_plain && channels && widened(dtype) == DType::f32) {
      Shape shape;
      for (const ir::WindowAxis& axis : op.window) shape.push_back(axis.kernel);
      const ir::Value ones = ir::full(ir::joined(shape, {1, *channels}), traits(dtype).one);
      return ir::make(ir::Conv{op.window, *channels}, {v[0], ones});
    }
    const ir::Value fill = ir::constant(identity_of(op.kind, dtype));
    return ir::reduce(op.kind, ir::patches(v[0], op.window, fill), tap_axes(op.window));
  });
}

std::optional<View> average_pool(const ir::Pool& op, const View& x, const Shape& shape,
                                 bool counts_padding, Extents& extents) {
  // Between quantizations, ONNX Runtime refuses one that so much as states its dilations.
  if (x.var.dtype != DType::f32 || is_dilated(op.window) || !has_fixed_steps(op.window, x) ||
      !has_fixed_kernel(op.window) || !std::ranges::all_of(op.window, has_narrow_padding)) {
    return std::nullopt;
  }
  auto [image, attributes] = windowed(extents, x, op.window, true, Scalar());
  attributes.push_back({"count_include_pad", counts_padding ? 1 : 0});
  return channels_first(operate("AveragePool", {image}, attributes), shape);
}

}  // namespace plait::onnx::writer
