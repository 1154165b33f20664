// Gathers and scatters. An index out of range is a run-time error.

#include "formats/onnx/ops/attention/kv_cache.hpp"
#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

const Value& indices_of(Call& call) {
  const Value& indices = call.input(1);
  if (!is_integer(indices.dtype())) {
    fail("the indices must be integers, not {}", to_string(indices.type()));
  }
  return indices;
}

/// The highest of `indices`, if they count positions as a Range does. Meaningless if there are
/// none.
std::optional<Expr> highest_position(Call& call, Value indices) {
  while (indices.as<ir::Reshape>() != nullptr || indices.as<ir::Expand>() != nullptr) {
    indices = Value(indices.operand(0));
  }
  if (const auto* range = indices.as<ir::Iota>()) return range->extent - 1;
  const auto* binary = indices.as<ir::Binary>();
  if (binary == nullptr || binary->kind != BinaryOp::add) return std::nullopt;
  Value start = indices.operand(1);
  while (start.as<ir::Expand>() != nullptr) start = Value(start.operand(0));
  const std::optional<Expr> offset = call.known_extent(start);
  const std::optional<Expr> highest =
      offset ? highest_position(call, indices.operand(0)) : std::nullopt;
  return highest ? std::optional(*highest + *offset) : std::nullopt;
}

Value gather(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const std::optional<Scalar> index = indices.rank() == 0 ? uniform_value(indices) : std::nullopt;
  // A check on extents can name the input's length that is too great for a table of positions.
  const std::optional<Expr> highest = highest_position(call, indices);
  if (highest && !highest->constant()) {
    call.require(Relation::less_equal, min(indices.type().elements(), 1) * (*highest + 1),
                 x.shape()[axis], "the positions and the table's extent");
  }
  if (!index) return take(x, indices, axis);
  // One constant index is a view, which a consumer reads through.
  const Expr start = index->to_integer() + (index->to_integer() < 0 ? x.shape()[axis] : 0);
  return reshape(slice(x, axis, start, 1), ir::pick(x.shape(), ir::other_axes(x.rank(), {axis})));
}

/// The part of `x` that `indices` reach: on the axes other than `axis`, they may be the shorter.
Value reached_corner(Value x, const Value& indices, int axis) {
  require_rank(indices, x.rank(), x.rank());
  for (const int other : ir::other_axes(x.rank(), {axis})) {
    x = slice(x, other, 0, indices.shape()[other]);
  }
  return x;
}

Value gather_elements(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  return ir::make(ir::Gather{axis}, {reached_corner(x, indices, axis), indices});
}

/// The row-major position of each index, whose coordinates lie along the last axis of `indices`.
/// An index with any coordinate out of range gets a position that is too.
Value flat_positions(const Value& indices, const Shape& extents) {
  const int last = indices.rank() - 1;
  Value position = broadcast_to(ir::from_extent(0), extents_between(indices, 0, last));
  Value is_outside = ir::scalar(DType::boolean, 0);
  for (int i = 0; i < std::ssize(extents); ++i) {
    const Value extent = ir::from_extent(extents[i]);
    const Value stated = reshape(slice(indices, last, i, 1), position.shape());
    const Value coordinate = select(stated < 0, stated + extent, stated);
    is_outside = is_outside | (coordinate < 0) | ~(coordinate < extent);
    position = position * extent + coordinate;
  }
  return select(is_outside, ir::from_extent(product(extents)), position);
}

/// The end of the axes of `x` that `indices` address, after `batch_dims` that the two share.
int end_of_addressed(Call& call, const Value& x, const Value& indices, std::int64_t batch_dims) {
  require_rank(indices, 1);
  const std::int64_t depth = call.decide(call.extent_value(indices.shape().back()),
                                         "the number of coordinates of an index must be fixed");
  if (batch_dims < 0 || batch_dims >= indices.rank() || depth > x.rank() - batch_dims) {
    fail("the indices {} do not fit {} with batch_dims {}", to_string(indices.type()),
         to_string(x.type()), batch_dims);
  }
  return static_cast<int>(batch_dims + depth);
}

Value gather_nd(Call& call) {
  const Value& x = call.input(0);
  const Value indices = cast(indices_of(call), DType::i64);
  const std::int64_t batch_dims = call.integer("batch_dims", 0);
  const int end = end_of_addressed(call, x, indices, batch_dims);
  const int first = static_cast<int>(batch_dims);
  const Shape batch = extents_between(x, 0, first);
  const Shape indexed = extents_between(x, first, end);
  const Shape rest = extents_between(x, end, x.rank());
  const Value positions = flat_positions(indices, indexed);

  // The batch axes stay; the indexed axes become one, and so do the axes that list the indices.
  const Value table = reshape(x, ir::joined(ir::joined(batch, {product(indexed)}), rest));
  const Shape listed = ir::joined(extents_between(positions, 0, first),
                                  {product(extents_between(positions, first, positions.rank()))});
  const Value column = reshape(positions, ir::joined(listed, Shape(rest.size(), 1)));
  const Value found =
      ir::make(ir::Gather{first}, {table, broadcast_to(column, ir::joined(listed, rest))});
  return reshape(found, ir::joined(positions.shape(), rest));
}

Value reverse_sequence(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const AxisList axes =
      settle_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, x.rank());
  const Expr& steps = x.shape()[axes[1]];
  require_rank(indices_of(call), 1, 1);
  const Value length = along(cast(indices_of(call), DType::i64), axes[0], x.rank());
  const Value time = along(ir::iota(steps), axes[1], x.rank());
  const Value source = select(time < length, length - 1 - time, time);
  const Value checked = select(length < 0, ir::from_extent(steps), source);
  return ir::make(ir::Gather{axes[1]}, {x, broadcast_to(checked, x.shape())});
}

/// Each element becomes the mean of itself and its updates. That of integers is rounded down.
Value scatter_mean(const Value& x, const Value& indices, const Value& updates, int axis) {
  if (x.dtype() == DType::boolean) fail("the mean is not defined for bool");
  const DType dtype = is_float(x.dtype())            ? DType::f64
                      : is_signed_integer(x.dtype()) ? DType::i64
                                                     : DType::u64;
  const auto total = [&](const Value& own, const Value& added) {
    return ir::make(ir::Scatter{axis}, {own, indices, added});
  };
  const Scalar one = traits(dtype).one;
  const Value counts = total(ir::full(x.shape(), one), ir::full(updates.shape(), one));
  const Value own = cast(x, dtype);
  const Value added = cast(updates, dtype);
  if (is_float(dtype)) return cast(total(own, added) / counts, x.dtype());

  // Quotients and remainders add up apart, as the terms themselves might overflow.
  const Value shares = ir::make(ir::Gather{axis}, {counts, indices});
  const auto rem = [](const Value& a, const Value& b) { return binary(BinaryOp::rem, a, b); };
  const Value rest = total(rem(own, counts), rem(added, shares));
  const Value rest_rounded_down = rest / counts - cast(rem(rest, counts) < 0, dtype);
  return cast(total(own / counts, added / shares) + rest_rounded_down, x.dtype());
}

/// `ir::Scatter`, with the node's reduction. For bool, a sum is "or" and a product "and".
Value scatter_with_reduction(Call& call, const Value& x, const Value& indices, const Value& updates,
                             int axis) {
  const auto name = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean") return scatter_mean(x, indices, updates, axis);
  const bool is_bool = x.dtype() == DType::boolean;
  std::optional<BinaryOp> kind;
  if (name == "add") kind = is_bool ? BinaryOp::max : BinaryOp::add;
  if (name == "mul") kind = is_bool ? BinaryOp::min : BinaryOp::mul;
  if (name == "max") kind = BinaryOp::max;
  if (name == "min") kind = BinaryOp::min;
  if (name != "add" && name != "mul") {
    return ir::make(ir::Scatter{axis, kind}, {x, indices, updates});
  }
  return cast(ir::make(ir::Scatter{axis, kind}, {widen(x), indices, widen(updates)}), x.dtype());
}

Value scatter_elements(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const Value corner = reached_corner(x, indices, axis);
  const Value changed = scatter_with_reduction(call, corner, indices, call.input(2), axis);
  if (corner == x) return with_shape(changed, x.shape());

  const Shape none(x.rank(), 0);
  Shape beyond = x.shape();
  for (int i = 0; i < x.rank(); ++i) beyond[i] = beyond[i] - changed.shape()[i];
  const auto grown = [&](const Value& part) { return pad(part, none, beyond, like(part, 0)); };
  return select(grown(ir::full(changed.shape(), traits(DType::boolean).one)), grown(changed), x);
}

Value scatter_nd(Call& call) {
  const Value& x = call.input(0);
  const Value indices = cast(indices_of(call), DType::i64);
  const int end = end_of_addressed(call, x, indices, 0);
  const Shape indexed = extents_between(x, 0, end);
  const Shape rest = extents_between(x, end, x.rank());
  const Value positions = flat_positions(indices, indexed);

  const Value& updates = call.input(2);
  require_shape(call, updates, ir::joined(positions.shape(), rest), "the updates");
  // Each index addresses a row of a matrix.
  const Shape rows = {positions.type().elements(), product(rest)};
  const Value table = reshape(x, {product(indexed), rows[1]});
  const Value places = broadcast_to(reshape(positions, {rows[0], 1}), rows);
  return reshape(scatter_with_reduction(call, table, places, reshape(updates, rows), 0), x.shape());
}

}  // namespace

OpRows indexing_ops() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"GatherND", gather_nd, microsoft_domain},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace plait::onnx
