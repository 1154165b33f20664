#include <algorithm>

#include "formats/onnx/export/arithmetic.hpp"
#include "formats/onnx/export/writer.hpp"

namespace plait::onnx::writer {
namespace {

Var as_indices(const Var& x) { return x.dtype == DType::i32 ? x : convert(x, DType::i64); }

/// `Gather`, for a table and indices of which only one varies along each other axis.
View taken(Extents& extents, const View& given_table, const View& given_indices, int axis) {
  // An index that is repeated no times may be out of range.
  AxisList own_axes = ir::axis_range(0, given_indices.rank());
  std::erase_if(own_axes, [&](int other) {
    return given_indices.shape[other] == 1 || (other != axis && given_table.held(other) != 1);
  });
  const View indices = spread(extents, given_indices, own_axes);
  const View table = spread(extents, given_table, {axis});
  const int place = table.sources[axis];
  const int added = static_cast<int>(indices.stored.size());
  View y = repeated(operate("Gather", {table.var, as_indices(indices.var)}, {{"axis", place}}),
                    indices.shape);
  y.stored = ir::joined(ir::joined(ir::first_of(table.stored, place), indices.stored),
                        ir::rest_of(table.stored, place + 1));
  for (int other = 0; other < y.rank(); ++other) {
    const int source = other == axis ? no_axis : table.sources[other];
    if (indices.sources[other] != no_axis && (source == no_axis || table.held(other) == 1)) {
      y.sources[other] = place + indices.sources[other];
    } else if (source != no_axis) {
      y.sources[other] = source < place ? source : source + added - 1;
    }
  }
  return y;
}

}  // namespace

View sliced(Extents& extents, const View& x, const ir::Slice& op) {
  AxisList cut = ir::axis_range(0, x.rank());
  std::erase_if(cut, [&](int axis) {
    return x.held(axis) == 1 ||
           (op.starts[axis] == 0 && op.steps[axis] == 1 && op.shape[axis] == x.shape[axis]);
  });
  View y = spread(extents, x, cut);
  y.shape = op.shape;
  Shape starts;
  Shape ends;
  Shape steps;
  Integers axes;
  for (const int axis : cut) {
    const int place = y.sources[axis];
    const Expr& count = op.shape[axis];
    const Expr& start = op.starts[axis];
    const Expr& step = op.steps[axis];
    y.stored[place] = count;
    if (!prove_less(0, step) && !prove_less(step, 0)) {
      const Var ranks =
          operate("Range", {extents.scalar(0), extents.scalar(count), extents.scalar(1)});
      const Var places =
          operate("Add", {operate("Mul", {ranks, extents.of(step)}), extents.of(start)});
      y.var = operate("Gather", {y.var, places}, {{"axis", place}});
      continue;
    }
    axes.push_back(place);
    steps.push_back(step);
    if (prove_less(0, step)) {
      starts.push_back(start);
      ends.push_back(start + count * step);
    } else {
      // The end may lie before position 0, which only a count from the back can say.
      const Expr any = min(count, 1);
      starts.push_back(any * start);
      ends.push_back(any * (start + count * step - x.shape[axis]));
    }
  }
  if (axes.empty()) return y;
  y.var = operate("Slice", {y.var, extents.list(starts), extents.list(ends),
                            y.var.graph->list(axes), extents.list(steps)});
  return y;
}

View padded(Extents& extents, const View& x, const Shape& before, const Shape& after,
            const Var& fill) {
  const auto surplus = [](const Expr& count) { return max(count, 0); };
  AxisList grown = ir::axis_range(0, x.rank());
  std::erase_if(grown,
                [&](int axis) { return surplus(before[axis]) == 0 && surplus(after[axis]) == 0; });
  View y = spread(extents, x, grown);
  const std::size_t rank = y.stored.size();
  Shape counts(2 * rank, 0);
  for (const int axis : grown) {
    const int place = y.sources[axis];
    counts[place] = surplus(before[axis]);
    counts[rank + place] = surplus(after[axis]);
    y.shape[axis] = y.stored[place] = counts[place] + x.shape[axis] + counts[rank + place];
  }
  if (!grown.empty()) {
    const DType inner = x.var.dtype == DType::i8 ? DType::i8 : common_dtype(x.var.dtype);
    const Vars inputs = {convert(y.var, inner), extents.list(counts), convert(fill, inner)};
    y.var = convert(operate("Pad", inputs), x.var.dtype);
  }
  // `Pad` cannot crop more than there is on one side, and add that on the other.
  ir::Slice crop = {{}, Shape(x.rank(), 1), {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    crop.starts.push_back(surplus(-before[axis]));
    crop.shape.push_back(before[axis] + x.shape[axis] + after[axis]);
  }
  return sliced(extents, y, crop);
}

View write(const ir::Pad& op, const Site& at) {
  return padded(at.extents, at.operand(0), op.before, op.after, compact(at.operand(1), {}));
}

View write(const ir::Slice& op, const Site& at) { return sliced(at.extents, at.operand(0), op); }

View write(const ir::Concat& op, const Site& at) {
  Vars parts;
  for (const View& part : at.operands()) {
    if (part.shape[op.axis] != 0) parts.push_back(dense(at.extents, part));
  }
  return whole(operate("Concat", parts, {{"axis", op.axis}}), at.shape());
}

View write(const ir::Gather& op, const Site& at) {
  const View& table = at.operand(0);
  const View& indices = at.operand(1);
  // The axes along which the table varies, and those along which it is only repeated.
  AxisList varying;
  AxisList free = {op.axis};
  for (const int axis : ir::other_axes(table.rank(), {op.axis})) {
    (table.held(axis) == 1 && indices.shape[axis] != 1 ? free : varying).push_back(axis);
  }
  const auto is_shared = [&](int axis) { return table.held(axis) != 1 && indices.held(axis) != 1; };
  if (std::ranges::none_of(varying, is_shared)) return taken(at.extents, table, indices, op.axis);
  if (free.size() == 1) {
    const Vars inputs = {dense(at.extents, table), as_indices(dense(at.extents, indices))};
    return whole(operate("GatherElements", inputs, {{"axis", op.axis}}), at.shape());
  }

  // Rather than repeat the table, take for all those axes at once.
  const AxisList order = ir::joined(varying, free);
  const Shape shape = ir::pick(at.shape(), order);
  const Shape flat =
      ir::joined(ir::pick(at.shape(), varying), {product(ir::pick(at.shape(), free))});
  const Var rows = dense(at.extents, table, ir::joined(varying, {op.axis}));
  const Var places = reshaped(at.extents, dense(at.extents, indices, order), shape, flat);
  const Var y = operate("GatherElements", {rows, as_indices(places)}, {{"axis", -1}});
  return laid_out(reshaped(at.extents, y, flat, shape), at.shape(), order);
}

View write(const ir::Scatter& op, const Site& at) {
  if (product(at.operand(1).shape) == 0) return at.operand(0);
  const Var table = dense(at.extents, at.operand(0));
  const Var indices = as_indices(dense(at.extents, at.operand(1)));
  const Var updates = dense(at.extents, at.operand(2));
  const auto scatter = [&](const Var& x, const Var& changes, std::string_view reduction) {
    return operate("ScatterElements", {x, indices, changes},
                   {{"axis", op.axis}, {"reduction", std::string(reduction)}});
  };
  if (!op.kind) return whole(scatter(table, updates, "none"), at.shape());

  const DType inner = table.dtype == DType::boolean ? DType::u8 : widened(table.dtype);
  const Var x = convert(table, inner);
  const Var changes = convert(updates, inner);
  Var y = scatter(x, changes, to_string(*op.kind));
  if (op.kind == BinaryOp::max || op.kind == BinaryOp::min) {
    y = passing_nan(y, x, [&](const Var& flags) {
      return scatter(flags, convert(test("IsNaN", {changes}), DType::u8), "max");
    });
  }
  return whole(convert(y, table.dtype), at.shape());
}

}  // namespace plait::onnx::writer
