// Ops that rename, regroup, repeat or cut axes, and compute nothing.

#include <algorithm>

#include "ops/movement/reshaping.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

/// `shape` must be named if `x` is, and positional if it is. A scalar goes with both.
void require_kind_of(const Site& site, const Tensor& x, const Shape& shape) {
  if (x.rank() == 0 || shape.size() == 0 || x.axes().empty() != shape[0].axis.has_value()) return;
  site.fail("the operand {} and the shape {} must be both named or both positional", shape_text(x),
            to_string(shape));
}

/// The names of `x`, with `added` at `place` among its `kept` axes.
Names names_with(const Site& site, const Tensor& x, const AxisList& kept, int place,
                 const Shape& added) {
  require_kind_of(site, x, added);
  const Names names = pick_names(x.axes(), kept);
  if (x.axes().empty()) return names_of(added);
  for (const Axis axis : names_of(added)) {
    if (find_name(names, axis)) site.require_new({"the operand", x}, axis);
  }
  return spliced(names, place, 0, names_of(added));
}

Expr volume_of(const Tensor& x, const AxisList& axes) {
  return product(ir::pick(type_of(x).shape, axes));
}

/// `wanted`, with its -1, if it has one, replaced by what the other extents leave of `total`.
Shape inferred_shape(const Site& site, const NewShape& wanted, const Expr& total) {
  std::vector<Dim> dims = wanted.dims;
  const auto open = std::ranges::find(dims, Size(-1), &Dim::extent);
  if (open == dims.end()) return {dims, site.where};
  if (std::ranges::count(dims, Size(-1), &Dim::extent) > 1) site.fail("only one extent may be -1");
  open->extent = 1;
  const Expr others = product(extents_of(Shape(dims, site.where)));
  if (others == 0) site.mismatch("an extent of -1 cannot be inferred beside one of 0");
  if (prove_different(mod(total, others), 0)) {
    site.mismatch("an extent of -1 cannot be inferred: {} positions are no multiple of {}",
                  to_string(total), to_string(others));
  }
  open->extent = to_size(floor_div(total, others));
  return {dims, site.where};
}

/// Flattens `axes` in their order, and cuts that into `parts` where the foremost of them stood.
Tensor regroup(const Site& site, const Tensor& x, const AxisList& axes, const NewShape& shape) {
  const Shape parts = inferred_shape(site, shape, volume_of(x, axes));
  const AxisList kept = ir::other_axes(x.rank(), axes);
  const int place = axes.empty() ? x.rank() : std::ranges::min(axes);
  const Names names = names_with(site, x, kept, place, parts);
  const Expr wanted = product(extents_of(parts));
  if (prove_different(volume_of(x, axes), wanted)) {
    site.mismatch("{} has {} positions, but {} of the operand {} {} {}", to_string(parts),
                  to_string(wanted), axes.size() == 1 ? axis_text(x, axes[0]) : "the chosen axes",
                  shape_text(x), axes.size() == 1 ? "has" : "have", to_string(volume_of(x, axes)));
  }
  return make_tensor({x}, names, site.where, [&](const Values& v) {
    return reshape(permute(v[0], spliced(kept, place, 0, axes)),
                   spliced(ir::pick(v[0].shape(), kept), place, 0, extents_of(parts)));
  });
}

Tensor pad_with(const Site& site, const Tensor& x, const std::vector<Padding>& padding,
                const Tensor& fill) {
  site.require_scalar({"the fill", fill});
  site.require_one_dtype({"the operand", x}, {"the fill", fill});
  std::vector<AxisRef> axes;
  axes.reserve(padding.size());
  for (const Padding& side : padding) axes.push_back(side.axis);
  const AxisList positions = site.positions(x, axes);
  ir::Shape before(x.rank(), 0);
  ir::Shape after(x.rank(), 0);
  for (std::size_t i = 0; i < padding.size(); ++i) {
    const int axis = positions[i];
    before[axis] = to_expr(padding[i].before);
    after[axis] = to_expr(padding[i].after);
    if (prove_less(before[axis] + type_of(x).shape[axis] + after[axis], 0)) {
      site.mismatch("{} of {} is too short for the counts {} and {}", axis_text(x, axis),
                    shape_text(x), to_string(before[axis]), to_string(after[axis]));
    }
  }
  return make_tensor({x, fill}, x.axes(), site.where,
                     [&](const Values& v) { return pad_or_slice(v[0], before, after, v[1]); });
}

}  // namespace

Tensor rename(const Tensor& x, Axis from, Axis to, Where where) {
  return rename(x, {std::pair(from, to)}, where);
}

Tensor rename(const Tensor& x, const std::vector<std::pair<Axis, Axis>>& from_to, Where where) {
  const Site site = {"rename", where};
  Names old;
  for (const auto& pair : from_to) old.push_back(pair.first);
  const AxisList positions = site.positions(x, old);
  Names names = x.axes();
  for (std::size_t i = 0; i < positions.size(); ++i) names[positions[i]] = from_to[i].second;
  for (const Axis axis : names) {
    if (std::ranges::count(names, axis) == 1) continue;
    site.fail("axis \"{}\" would be repeated: {} would become {}", axis.name(), shape_text(x),
              names_text(names));
  }
  return make_tensor({x}, names, where, [](const Values& v) { return v[0]; });
}

Tensor split(const Tensor& x, AxisRef axis, const NewShape& parts, Where where) {
  const Site site = {"split", where};
  return regroup(site, x, {site.position(x, axis)}, parts);
}

Tensor merge(const Tensor& x, const Axes& axes, Axis into, Where where) {
  const Site site = {"merge", where};
  const AxisList positions = site.positions(x, axes);
  return regroup(site, x, positions, {into(to_size(volume_of(x, positions)))});
}

Tensor merge(const Tensor& x, const Axes& axes, Where where) {
  const Site site = {"merge", where};
  if (!x.axes().empty()) site.fail("the merged axis of {} needs a name", shape_text(x));
  const AxisList positions = site.positions(x, axes);
  return regroup(site, x, positions, {Dim(to_size(volume_of(x, positions)))});
}

Tensor reshape(const Tensor& x, const Axes& axes, const NewShape& parts, Where where) {
  const Site site = {"reshape", where};
  return regroup(site, x, site.positions(x, axes), parts);
}

Tensor reshape(const Tensor& x, const NewShape& shape, Where where) {
  const Site site = {"reshape", where};
  if (x.axes().size() > 1) {
    site.fail("the axes of {} have no order to flatten in; list them: reshape(x, axes, shape)",
              shape_text(x));
  }
  return regroup(site, x, ir::axis_range(0, x.rank()), shape);
}

Tensor broadcast(const Tensor& x, const Shape& new_axes, Where where) {
  const int rank = x.rank();
  const Names names = names_with({"broadcast", where}, x, ir::axis_range(0, rank), rank, new_axes);
  return make_tensor({x}, names, where, [&](const Values& v) {
    const ir::Shape shape = ir::joined(v[0].shape(), extents_of(new_axes));
    return broadcast_to(unsqueeze(v[0], ir::axis_range(rank, std::ssize(shape))), shape);
  });
}

Tensor expand(const Tensor& x, const Shape& shape, Where where) {
  const Site site = {"expand", where};
  require_kind_of(site, x, shape);
  const Names names = names_of(shape);
  const ir::Shape extents = extents_of(shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int place = x.axes().empty() ? axis + std::ssize(extents) - x.rank()
                                       : find_name(names, x.axes()[axis]).value_or(-1);
    const Expr& extent = type_of(x).shape[axis];
    if (place < 0 || (prove_different(extent, 1) && prove_different(extent, extents[place]))) {
      site.mismatch("{} of the operand {} does not fit the shape {}", axis_text(x, axis),
                    shape_text(x), to_string(shape));
    }
  }
  return make_tensor({x}, names, where, [&](const Values& v) {
    return broadcast_to(line_up(v[0], x.axes(), names), extents);
  });
}

Tensor permute(const Tensor& x, const Axes& order, Where where) {
  const Site site = {"permute", where};
  const AxisList positions = site.positions(x, order);
  const AxisList missing = ir::other_axes(x.rank(), positions);
  if (!missing.empty()) {
    site.fail("the order leaves out {} of {}", axis_text(x, missing[0]), shape_text(x));
  }
  return make_tensor({x}, pick_names(x.axes(), positions), where,
                     [&](const Values& v) { return permute(v[0], positions); });
}

Tensor pad(const Tensor& x, const std::vector<Padding>& padding, Where where) {
  return pad_with({"pad", where}, x, padding, zeros({}, x.dtype(), where));
}

Tensor pad(const Tensor& x, const std::vector<Padding>& padding, const Operand& fill) {
  return pad_with({"pad", fill.where()}, x, padding, fill.to_tensor(x.dtype()));
}

Tensor slice(const Tensor& x, AxisRef axis, const Size& start, const Size& stop, std::int64_t step,
             Where where) {
  const Site site = {"slice", where};
  const int position = site.position(x, axis);
  if (step == 0) site.fail("the step along {} must not be 0", axis_text(x, position));
  const ops::SliceRange range =
      ops::slice_range(type_of(x).shape[position], to_expr(start), to_expr(stop), step);
  return make_tensor({x}, x.axes(), where, [&](const Values& v) {
    return slice(v[0], position, range.start, range.count, range.step);
  });
}

Tensor concat(const std::vector<Tensor>& parts, AxisRef axis, Where where) {
  const Site site = {"concat", where};
  if (parts.empty()) site.fail("it needs at least one part");
  const int position = site.position(parts[0], axis);
  return make_tensor(parts, parts[0].axes(), where, [&](Values v) {
    for (std::size_t i = 1; i < parts.size(); ++i) {
      const std::string role = fmt::format("part {}", i);
      const Input first = {"part 0", parts[0]};
      site.require_one_dtype(first, {role, parts[i]});
      v[i] = with_axes_of(site, first, {role, parts[i]}, v[i], position);
    }
    return ir::concat(v, position);
  });
}

}  // namespace plait
