// Ops that choose and order elements by their values. How many there are may depend on data.

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

Value as_list(const Value& x) { return reshape(x, {x.type().elements()}); }
Value as_count(const Value& flags) { return cast(flags, DType::i64); }
Value i64_zeros(const Expr& length) { return ir::zeros({DType::i64, {length}}); }

/// The positions that put a list in rising order.
Value order_of(const Value& list) { return ir::make(ir::Sort{0, list.shape()[0]}, {list}); }

/// A list of `length` with each of `values` at its place, and 0 where there is none.
Value placed(const Value& values, const Value& places, const Expr& length) {
  return ir::make(ir::Scatter{0, std::nullopt}, {i64_zeros(length), places, values});
}

/// The row-major positions of the elements that are not zero, in order.
Value nonzero_positions(Call& call, const Value& x) {
  const Expr length = x.type().elements();
  // Old exporters spell a range this way, and its length should stay known.
  if (const std::optional<Scalar> same = uniform_value(x)) {
    const bool is_zero = apply(CompareOp::equal, *same, traits(x.dtype()).zero);
    return ir::iota(is_zero ? 0 : length);
  }
  const Value flags = cast(as_list(x), DType::boolean);
  const Expr count = call.extent(reduce(BinaryOp::add, as_count(flags), {0}), "count");
  // The zeros all go to a place before the first, which is dropped.
  const Value places = select(flags, cumulate(BinaryOp::add, as_count(flags), 0), i64_zeros(1));
  return slice(placed(ir::iota(length), places, count + 1), 0, 1, count);
}

/// [rank, count]: the coordinates in `shape` of a list of row-major positions.
Value coordinates_of(const Value& positions, const Shape& shape) {
  if (shape.empty()) return ir::zeros({DType::i64, {0, positions.shape()[0]}});
  Values rows(shape.size());
  Value rest = unsqueeze(positions, {0});
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    rows[axis] = binary(BinaryOp::rem, rest, ir::from_extent(shape[axis]));
    rest = rest / ir::from_extent(shape[axis]);
  }
  rows[0] = rest;
  return ir::concat(rows, 0);
}

Value non_zero(Call& call) {
  const Value& x = call.input(0);
  return coordinates_of(nonzero_positions(call, x), x.shape());
}

Value compress(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : as_list(call.input(0));
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  require_rank(call.input(1), 1, 1);
  return take(x, nonzero_positions(call, call.input(1)), axis);
}

Values top_k(Call& call) {
  call.ignore("sorted");  // Without it any order will do.
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const Value k = call.opset() < 10 ? ir::from_extent(call.integer("k")) : single(call.input(1));
  const ir::Sort op = {axis, call.extent(k, "k"), call.flag("largest", true)};
  const Value positions = ir::make(op, {x});
  return {ir::make(ir::Gather{axis}, {x, positions}), positions};
}

// Unique.

/// The order of a matrix's rows as words: a stable sort by each column, from the last.
Value order_of_rows(Call& call, const Value& rows) {
  const Expr& width = rows.shape()[1];
  if (width == 1) return order_of(as_list(rows));
  const auto refine = [](const Values& inputs, ir::Effects& /*effects*/) -> Values {
    const Value& order = inputs[0];
    return {take(order, order_of(take(inputs[1], order, 0)), 0)};
  };
  const ir::Scanned columns = {{move_axis(rows, 1, 0)}, width, /*reverse=*/true};
  return scan({ir::iota(rows.shape()[0])}, columns, refine, call.effects(), ir::Extents::fixed)[0];
}

/// Whether each row, taken in `order`, differs from the one before it. NaN equals NaN.
Value starts_of_runs(const Value& rows, const Value& order) {
  const Value position = ir::iota(order.shape()[0]);
  const Value row = take(rows, order, 0);
  const Value previous = take(rows, take(order, max(position - 1, 0), 0), 0);
  const Value is_same = equal(row, previous) | (is_nan(row) & is_nan(previous));
  return ~reduce(BinaryOp::min, is_same, {1}) | equal(position, 0);
}

Values unique_slices(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : as_list(call.input(0));
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const Expr& length = x.shape()[axis];
  const Expr width = product(ir::pick(x.shape(), ir::other_axes(x.rank(), {axis})));
  const Value rows = reshape(move_axis(x, axis, 0), {length, width});

  const Value order = order_of_rows(call, rows);
  const Value starts = starts_of_runs(rows, order);
  Value firsts = take(order, nonzero_positions(call, starts), 0);
  Value groups = placed(cumulate(BinaryOp::add, as_count(starts), 0) - 1, order, length);
  const Expr count = firsts.shape()[0];
  if (!call.flag("sorted", true)) {
    const Value by_appearance = order_of(firsts);
    firsts = take(firsts, by_appearance, 0);
    groups = take(placed(ir::iota(count), by_appearance, count), groups, 0);
  }
  const Value sizes = scatter_add(i64_zeros(count), groups, ir::from_extent(1), 0);
  return {take(x, firsts, axis), firsts, groups, sizes};
}

// NonMaxSuppression. Values are [batch, class, box].

/// The lower and the upper ends of boxes on each of their two axes.
struct BoxEnds {
  Value low_y;
  Value low_x;
  Value high_y;
  Value high_x;

  /// The boxes at `positions` of each class.
  [[nodiscard]] BoxEnds at(const Value& positions) const {
    const auto from = [&](const Value& x) { return ir::make(ir::Gather{2}, {x, positions}); };
    return {from(low_y), from(low_x), from(high_y), from(high_x)};
  }
  [[nodiscard]] Value area() const { return (high_y - low_y) * (high_x - low_x); }
};

BoxEnds box_ends(Call& call, const Shape& shape) {
  const Value boxes = widen(call.float_input(0));
  const Shape wanted = {shape[0], shape[2], 4};
  require_shape(call, boxes, wanted, "the boxes");
  const Value by_number = move_axis(with_shape(boxes, wanted), 2, 1);
  const auto number = [&](int i) { return broadcast_to(slice(by_number, 1, i, 1), shape); };
  if (call.flag("center_point_box")) {
    const Value half_width = number(2) * 0.5;
    const Value half_height = number(3) * 0.5;
    return {number(1) - half_height, number(0) - half_width, number(1) + half_height,
            number(0) + half_width};
  }
  return {min(number(0), number(2)), min(number(1), number(3)), max(number(0), number(2)),
          max(number(1), number(3))};
}

Value intersection_over_union(const BoxEnds& a, const BoxEnds& b) {
  const Value height = max(min(a.high_y, b.high_y) - max(a.low_y, b.low_y), 0);
  const Value width = max(min(a.high_x, b.high_x) - max(a.low_x, b.low_x), 0);
  return height * width / (a.area() + b.area() - height * width);
}

Value any_element(const Value& flags) {
  return reduce(BinaryOp::max, flags, ir::axis_range(0, flags.rank()));
}

/// Which of the `candidates`, whose boxes come best first, are kept. In each iteration, every class
/// keeps its best candidate and drops those that overlap it.
Value kept_boxes(Call& call, const BoxEnds& boxes, const Value& candidates) {
  const Shape& shape = candidates.shape();
  const Value limit = single(call.optional_input(2).value_or(ir::from_extent(0)));
  const Expr iterations =
      call.extent(max(min(limit, ir::from_extent(shape[2])), 0), "boxes per class");
  const auto given_overlap = call.optional_input(3);
  const Value most_overlap = given_overlap ? widen(single(*given_overlap)) : like(boxes.low_x, 0);

  const auto keep_best = [&](const Values& carried, ir::Effects& /*effects*/) -> Values {
    const Value& remaining = carried[1];
    const Value position = ir::iota(shape[2]);
    const Value best = reduce(
        BinaryOp::min, select(remaining, position, ir::from_extent(shape[2] - 1)), {2}, true);
    const Value is_best = equal(position, best);
    const Value overlaps = intersection_over_union(boxes, boxes.at(best)) > most_overlap;
    const Value rest = remaining & ~(is_best | overlaps);
    return {any_element(rest), rest, carried[2] | (remaining & is_best)};
  };
  const Values initial = {any_element(candidates), candidates, ir::zeros(candidates.type())};
  return while_loop(initial, iterations, keep_best, call.effects(), ir::Extents::fixed)[2];
}

Value non_max_suppression(Call& call) {
  const Value scores = widen(call.float_input(1));
  require_rank(scores, 3, 3);
  Value passes = ir::full(scores.shape(), traits(DType::boolean).one);
  Expr most_passing = scores.shape()[2];
  if (const auto threshold = call.optional_input(4)) {
    passes = scores > widen(single(*threshold));
    const Value counts = reduce(BinaryOp::add, as_count(passes), {2});
    most_passing = call.extent(max(reduce(BinaryOp::max, counts, {0, 1}), 0), "candidates");
  }
  const Value order = ir::make(ir::Sort{2, most_passing, /*descending=*/true},
                               {select(passes, scores, like(scores, -infinity))});
  const Value kept = kept_boxes(call, box_ends(call, scores.shape()).at(order),
                                ir::make(ir::Gather{2}, {passes, order}));
  const Value chosen = nonzero_positions(call, kept);
  const Value batch_and_class = slice(coordinates_of(chosen, kept.shape()), 0, 0, 2);
  const Value box = unsqueeze(take(as_list(order), chosen, 0), {0});
  return move_axis(ir::concat({batch_and_class, box}, 0), 0, 1);
}

}  // namespace

OpRows selection_ops() {
  return {
      {"Compress", compress},    {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},     {"TopK", top_k},
      {"Unique", unique_slices},
  };
}

}  // namespace plait::onnx
