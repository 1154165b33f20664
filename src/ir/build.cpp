#include "ir/build.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/shape_mismatch.hpp"
#include "base/text.hpp"

namespace plait::ir {
namespace {

std::string prefix() { return message_prefix(OriginScope::current()); }

void require_axis(std::string_view op, const Value& x, int axis) {
  if (axis >= 0 && axis < x.rank()) return;
  fail("{}{} of {}: there is no axis {}", prefix(), op, to_string(x.type()), axis);
}

Shape with_rank(const Shape& shape, std::size_t rank) {
  return joined(Shape(rank - shape.size(), 1), shape);
}

Shape part_of(const Shape& shape, int first, int end) {
  return pick(shape, axis_range(first, end));
}

/// The operands of `x`, if it is one operation of this kind and nothing more.
std::optional<std::pair<Expr, Expr>> operands_of(const Expr& x, sym::Atom::Kind kind) {
  if (x.offset() != 0 || x.terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = x.terms().front();
  if (coefficient != 1 || factors.size() != 1 || factors[0].kind != kind) return std::nullopt;
  return std::pair{factors[0].left, factors[0].right};
}

/// Whether `b` is 1 whenever `a` is. Then `a` is the extent of any valid broadcast of the two.
bool is_one_with(const Expr& b, const Expr& a) {
  if (b == 1 || prove_different(a, 1)) return true;
  if (const std::optional<Symbol> symbol = a.symbol()) return substitute(b, {{*symbol, 1}}) == 1;
  // What a slice from one end leaves of `a`.
  const auto sides = operands_of(b, sym::Atom::Kind::min);
  if (!sides) return false;
  const auto& [left, right] = *sides;
  return (left == a && prove_less(0, right)) || (right == a && prove_less(0, left));
}

/// Whether `whole` is `part`, or what `broadcast_extent` made of `part` and other extents.
bool has_absorbed(const Expr& whole, const Expr& part) {
  if (whole == part) return true;
  const auto sides = operands_of(whole, sym::Atom::Kind::min);
  if (!sides) return false;
  for (const auto& [larger, product] : {*sides, std::pair{sides->second, sides->first}}) {
    const auto met = operands_of(larger, sym::Atom::Kind::max);
    if (!met || met->first * met->second != product) continue;
    return has_absorbed(met->first, part) || has_absorbed(met->second, part);
  }
  return false;
}

Value elementwise(Op op, std::vector<Value> operands) {
  Shape shape;
  for (const Value& operand : operands) shape = broadcast_shape(shape, operand.shape());
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return make(std::move(op), std::move(operands));
}

}  // namespace

Value parameter(std::string name, Type type) {
  const OriginScope scope({std::move(name), OriginScope::current().location});
  return make(Parameter{std::move(type)});
}

Value constant(Array value) { return make(Constant{std::move(value)}); }
Value constant(Scalar value) { return constant(to_array(value)); }
Value scalar(DType dtype, double value) { return constant(Scalar::from_double(dtype, value)); }
Value like(const Value& x, double value) { return scalar(x.dtype(), value); }
Value full(const Shape& shape, Scalar value) { return broadcast_to(constant(value), shape); }
Value zeros(const Type& type) { return full(type.shape, traits(type.dtype).zero); }
Value iota(const Expr& extent) { return make(Iota{extent}); }

Value positions(const Shape& shape, int axis, DType dtype) {
  const AxisList others = other_axes(static_cast<int>(shape.size()), {axis});
  return broadcast_to(unsqueeze(cast(iota(shape.at(axis)), dtype), others), shape);
}

DType position_dtype(const Expr& extent) {
  const bool fits = prove_less_equal(extent, std::numeric_limits<std::int32_t>::max());
  return fits ? DType::i32 : DType::i64;
}

Value from_extent(const Expr& extent) {
  if (extent.constant()) return constant(Scalar::from_integer(DType::i64, extent.offset()));
  return make(FromExtent{extent});
}

std::optional<Scalar> uniform_value(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op())) source = &source->operand(0);
  const auto* op = source->as<Constant>();
  if (op == nullptr || op->value.size() != 1) return std::nullopt;
  return element(op->value, 0);
}

Expr broadcast_extent(const Expr& a, const Expr& b) {
  if (has_absorbed(a, b) || is_one_with(b, a)) return a;
  if (has_absorbed(b, a) || is_one_with(a, b)) return b;
  return min(max(a, b), a * b);  // The product takes over only where 0 meets 1.
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  const std::size_t rank = std::max(a.size(), b.size());
  Shape shape = with_rank(a, rank);
  const Shape other = with_rank(b, rank);
  for (std::size_t i = 0; i < rank; ++i) {
    const Expr& x = shape[i];
    const Expr& y = other[i];
    if (prove_different(x, y) && prove_different(x, 1) && prove_different(y, 1)) {
      throw ShapeMismatch(
          fmt::format("{}the shapes {} and {} do not broadcast: mismatch between {} and {}",
                      prefix(), bracketed(a), bracketed(b), to_string(x), to_string(y)));
    }
    shape[i] = broadcast_extent(x, y);
  }
  return shape;
}

Value broadcast_to(const Value& x, const Shape& shape) {
  if (x.shape().size() > shape.size()) {
    fail("{}{} cannot broadcast to the lower rank of {}", prefix(), to_string(x.type()),
         bracketed(shape));
  }
  const Value aligned = reshape(x, with_rank(x.shape(), shape.size()));
  return aligned.shape() == shape ? aligned : make(Expand{shape}, {aligned});
}

Value unary(UnaryOp op, const Value& x) { return make(Unary{op}, {x}); }
Value binary(BinaryOp op, const Value& a, const Value& b) {
  return elementwise(Binary{op}, {a, b});
}
Value compare(CompareOp op, const Value& a, const Value& b) {
  return elementwise(Compare{op}, {a, b});
}

Value select(const Value& condition, const Value& a, const Value& b) {
  return elementwise(Select{}, {condition, a, b});
}

Value cast(const Value& x, DType dtype) { return x.dtype() == dtype ? x : make(Cast{dtype}, {x}); }
Value bitcast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : make(Bitcast{dtype}, {x});
}

Value operator-(const Value& x) { return unary(UnaryOp::neg, x); }
Value operator+(const Value& a, const Value& b) { return binary(BinaryOp::add, a, b); }
Value operator-(const Value& a, const Value& b) { return binary(BinaryOp::sub, a, b); }
Value operator*(const Value& a, const Value& b) { return binary(BinaryOp::mul, a, b); }
Value operator/(const Value& a, const Value& b) { return binary(BinaryOp::div, a, b); }

Value reshape(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : make(Reshape{shape}, {x});
}

Value unsqueeze(const Value& x, const AxisList& axes) {
  Shape shape(x.shape().size() + axes.size(), 1);
  const AxisList kept = other_axes(static_cast<int>(shape.size()), axes);
  if (kept.size() != x.shape().size()) {
    fail("{}unsqueeze of {}: the axes {} are repeated or out of range", prefix(),
         to_string(x.type()), bracketed(axes));
  }
  for (std::size_t i = 0; i < kept.size(); ++i) shape[kept[i]] = x.shape()[i];
  return reshape(x, shape);
}

Value permute(const Value& x, const AxisList& order) {
  return order == axis_range(0, x.rank()) ? x : make(Permute{order}, {x});
}

Value move_axis(const Value& x, int from, int to) {
  require_axis("move_axis", x, from);
  require_axis("move_axis", x, to);
  AxisList order = other_axes(x.rank(), {from});
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Value pad(const Value& x, std::vector<Expr> before, std::vector<Expr> after, const Value& fill) {
  const Shape none(x.rank(), 0);
  if (before == none && after == none) return x;
  return make(Pad{std::move(before), std::move(after)}, {x, fill});
}

Value pad_or_slice(const Value& x, std::vector<Expr> before, std::vector<Expr> after,
                   const Value& fill) {
  Slice op = {{}, Shape(x.rank(), 1), {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!prove_less_equal(before[axis], 0) || !prove_less_equal(after[axis], 0)) {
      return pad(x, std::move(before), std::move(after), fill);
    }
    op.starts.push_back(-before[axis]);
    op.shape.push_back(before[axis] + x.shape()[axis] + after[axis]);
  }
  return op.shape == x.shape() ? x : make(std::move(op), {x});
}

Value slice(const Value& x, int axis, const Expr& start, const Expr& count, const Expr& step) {
  require_axis("slice", x, axis);
  if (start == 0 && step == 1 && count == x.shape()[axis]) return x;
  Slice op = {Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  op.starts[axis] = start;
  op.steps[axis] = step;
  op.shape[axis] = count;
  return make(std::move(op), {x});
}

Value flip(const Value& x, int axis) {
  require_axis("flip", x, axis);
  const Expr& extent = x.shape()[axis];
  return extent == 1 ? x : slice(x, axis, extent - 1, extent, -1);
}

Value interleave_zeros(const Value& x, int axis, const Expr& step) {
  if (step == 1) return x;
  const Shape before(x.rank() + 1, 0);
  Shape after = before;
  after[axis + 1] = step - 1;
  Shape shape = x.shape();
  shape[axis] = shape[axis] * step;
  return reshape(pad(unsqueeze(x, {axis + 1}), before, after, scalar(x.dtype(), 0)), shape);
}

Value with_shape(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return make(Slice{Shape(shape.size(), 0), Shape(shape.size(), 1), shape}, {x});
}

Value concat(const std::vector<Value>& parts, int axis) {
  if (parts.size() != 1) return make(Concat{axis}, parts);
  require_axis("concat", parts.front(), axis);
  return parts.front();
}

Value take(const Value& x, const Value& indices, int axis) {
  require_axis("gather", x, axis);
  // Both operands get the axes [before, indices..., after]; `x` has `axis` in the first new place.
  const Shape new_axes = with_rank(indices.shape(), std::max(indices.rank(), 1));
  const Shape before = part_of(x.shape(), 0, axis);
  const Shape after = part_of(x.shape(), axis + 1, x.rank());
  const Shape shape = joined(joined(before, new_axes), after);
  Shape table_shape = shape;
  table_shape[axis] = x.shape()[axis];
  const Value table = unsqueeze(x, axis_range(axis + 1, axis + static_cast<int>(new_axes.size())));
  const Value places = reshape(indices, joined(new_axes, Shape(after.size(), 1)));
  const Value taken =
      make(Gather{axis}, {broadcast_to(table, table_shape), broadcast_to(places, shape)});
  return reshape(taken, joined(joined(before, indices.shape()), after));
}

Value scatter_add(const Value& x, const Value& indices, const Value& updates, int axis) {
  require_axis("scatter_add", x, axis);
  const Shape before = part_of(x.shape(), 0, axis);
  const Shape after = part_of(x.shape(), axis + 1, x.rank());
  const Value spread = broadcast_to(updates, joined(joined(before, indices.shape()), after));
  const Shape count = {indices.type().elements()};
  const Shape shape = joined(joined(before, count), after);
  const Value places = reshape(indices, joined(count, Shape(after.size(), 1)));
  return make(Scatter{axis}, {x, broadcast_to(places, shape), reshape(spread, shape)});
}

Value reduce(BinaryOp op, const Value& x, AxisList axes, bool keep_axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  const Value reduced = make(Reduce{op, axes}, {x});
  return keep_axes ? unsqueeze(reduced, axes) : reduced;
}

Value mean(const Value& x, const AxisList& axes, bool keep_axes) {
  const Value sum = reduce(BinaryOp::add, cast(x, widened(x.dtype())), axes, keep_axes);
  const Expr count = product(pick(x.shape(), axes));
  const Value divisor = count.constant()
                            ? constant(Scalar::from_integer(sum.dtype(), count.offset()))
                            : cast(from_extent(count), sum.dtype());
  return cast(sum / divisor, x.dtype());
}

Value cumulate(BinaryOp op, const Value& x, int axis, bool reverse) {
  return make(Cumulate{op, axis, reverse}, {x});
}

Value matmul(const Value& a, const Value& b) {
  const int left_sum = a.rank() - 1;
  const int right_sum = std::max(b.rank() - 2, 0);
  if (a.rank() == 0 || b.rank() == 0 ||
      prove_different(a.shape()[left_sum], b.shape()[right_sum])) {
    throw ShapeMismatch(fmt::format("{}matmul of {} and {}: the inner dimensions do not match",
                                    prefix(), to_string(a.type()), to_string(b.type())));
  }
  if (a.rank() == 1 || b.rank() <= 2) {
    return make(Contract{{}, {}, {left_sum}, {right_sum}}, {a, b});
  }

  const Shape batch =
      broadcast_shape(part_of(a.shape(), 0, a.rank() - 2), part_of(b.shape(), 0, right_sum));
  const auto batched = [&](const Value& x) {
    return broadcast_to(x, joined(batch, part_of(x.shape(), x.rank() - 2, x.rank())));
  };
  const int count = static_cast<int>(batch.size());
  const AxisList axes = axis_range(0, count);
  return make(Contract{axes, axes, {count + 1}, {count}}, {batched(a), batched(b)});
}

}  // namespace plait::ir
