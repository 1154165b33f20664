// Ops that add, drop, reorder or repeat positions.

#include <plait/ops/arranging.hpp>

#include <algorithm>

#include "ops/formula.hpp"
#include "ops/movement/indexing.hpp"
#include "ops/movement/reshaping.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

/// `position` among `rank` axes, from 0.
int settled_position(const Site& site, int position, int rank) {
  if (position < -rank || position >= rank) {
    site.fail("there is no position {} among the {} axes of the result", position, rank);
  }
  return position < 0 ? position + rank : position;
}

/// Where `axis` goes when it is added to `x`, and the names after that.
std::pair<int, Names> place_new_axis(const Site& site, const Input& x, const AxisRef& axis) {
  site.require_assigned(x);
  if (x.tensor.rank() > 0 && x.names().empty() == axis.axis.has_value()) {
    site.fail("the new axis of {} needs a {}", x.text(), axis.axis ? "position" : "name");
  }
  if (!axis.axis) return {settled_position(site, axis.position, x.tensor.rank() + 1), {}};
  site.require_new(x, *axis.axis);
  return {0, ir::joined({*axis.axis}, x.names())};
}

Expr repetitions(const Site& site, const Size& count) {
  if (prove_less(to_expr(count), 0)) {
    site.mismatch("the count must not be negative, but is {}", to_string(count));
  }
  return to_expr(count);
}

}  // namespace

Tensor expand_dims(const Tensor& x, AxisRef axis, Where where) {
  const auto [position, names] = place_new_axis({"expand_dims", where}, {"the operand", x}, axis);
  const AxisList added = {position};
  return make_tensor({x}, names, where, [&](const Values& v) { return unsqueeze(v[0], added); });
}

Tensor squeeze(const Tensor& x, const Axes& axes, Where where) {
  const Site site = {"squeeze", where};
  const AxisList positions = site.positions(x, axes);
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    for (const int axis : positions) {
      const Expr& extent = v[0].shape()[axis];
      const std::string subject = fmt::format("{} of {}", axis_text(x, axis), shape_text(x));
      if (prove_different(extent, 1)) site.mismatch("{} must have extent 1", subject);
      context.require(ops::Relation::equal, extent, 1, subject);
    }
    return {ir::reshape(v[0], ir::pick(v[0].shape(), ir::other_axes(x.rank(), positions)))};
  };
  return make_in_context(site, {x}, {names_left(x, positions)}, build).front();
}

Tensor moveaxis(const Tensor& x, const Axes& axes, const std::vector<int>& positions, Where where) {
  const Site site = {"moveaxis", where};
  const AxisList moved = site.positions(x, axes);
  if (moved.size() != positions.size()) {
    site.fail("{} axes need as many positions, not {}", moved.size(), positions.size());
  }
  AxisList places;
  for (const int position : positions) {
    const int place = settled_position(site, position, x.rank());
    if (std::ranges::count(places, place) > 0) site.fail("position {} is given twice", place);
    places.push_back(place);
  }
  const auto in_front = [&](const AxisList& some) {
    return ir::joined(some, ir::other_axes(x.rank(), some));
  };
  const AxisList order = ir::pick(in_front(moved), ir::inverse_permutation(in_front(places)));
  return make_tensor({x}, pick_names(x.axes(), order), where,
                     [&](const Values& v) { return ir::permute(v[0], order); });
}

Tensor matrix_transpose(const Tensor& x, Where where) {
  const AxisList matrix = Site{"matrix_transpose", where}.positions(x, {-2, -1});
  return each(x, where, [&](const Value& v) { return move_axis(v, matrix[0], matrix[1]); });
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors, Where where) {
  if (tensors.empty()) return {};
  const Site site = {"broadcast_arrays", where};
  const NumberedInputs numbered("operand", tensors);
  const Names names = combined_names(site, numbered.inputs());
  return make_tensors(tensors, std::vector(tensors.size(), names), where, [&](const Values& v) {
    return ops::broadcast_together(lined_up(site, numbered.inputs(), names, v));
  });
}

Tensor stack_along(const std::vector<Tensor>& parts, AxisRef axis, Where where) {
  const Site site = {"stack_along", where};
  if (parts.empty()) site.fail("it needs at least one part");
  const NumberedInputs numbered("part", parts);
  const std::vector<Input>& inputs = numbered.inputs();
  const auto [position, names] = place_new_axis(site, inputs[0], axis);
  for (const Input& part : inputs) site.require_one_dtype(inputs[0], part);
  return make_tensor(parts, names, where, [&, place = position](Values v) {
    for (std::size_t i = 1; i < v.size(); ++i)
      v[i] = with_axes_of(site, inputs[0], inputs[i], v[i]);
    return ops::stack(v, place);
  });
}

std::vector<Tensor> unstack(const Tensor& x, AxisRef axis, Where where) {
  const int position = Site{"unstack", where}.position(x, axis);
  const std::int64_t count = x.extent(axis).value(where);
  const Names names = names_left(x, {position});
  std::vector<Tensor> parts(count);
  for (std::int64_t i = 0; i < count; ++i) {
    parts[i] = make_tensor({read_slice(x, {i, where}, 1, axis)}, names, where,
                           [&](const Values& v) { return ops::at(v[0], position, 0); });
  }
  return parts;
}

Tensor flip(const Tensor& x, const Axes& axes, Where where) {
  const AxisList positions = Site{"flip", where}.positions(x, axes);
  return each(x, where, [&](Value v) {
    for (const int axis : positions) v = ir::flip(v, axis);
    return v;
  });
}

Tensor roll(const Tensor& x, const Size& shift, AxisRef axis, Where where) {
  const int position = Site{"roll", where}.position(x, axis);
  return each(x, where, [&](const Value& v) { return ops::roll(v, position, to_expr(shift)); });
}

Tensor tile(const Tensor& x, const Size& count, AxisRef axis, Where where) {
  const Site site = {"tile", where};
  const int position = site.position(x, axis);
  ir::Shape counts(x.rank(), 1);
  counts[position] = repetitions(site, count);
  return each(x, where, [&](const Value& v) { return ops::tile(v, counts); });
}

Tensor repeat(const Tensor& x, const Size& count, AxisRef axis, Where where) {
  const Site site = {"repeat", where};
  const int position = site.position(x, axis);
  const Expr times = repetitions(site, count);
  return each(x, where, [&](const Value& v) { return ops::repeat_each(v, position, times); });
}

Tensor repeat(const Tensor& x, const Tensor& counts, AxisRef axis, Where where) {
  const Site site = {"repeat", where};
  const Input table = {"the operand", x};
  const Input given = {"the counts", counts};
  site.require_one_kind({table, given});
  site.require_integer(given);
  const int position = site.position(x, axis);
  if (counts.rank() > 1 || (!counts.axes().empty() && counts.axes()[0] != axis.axis)) {
    site.fail("{} must be a list along {} of {}", given.text(), axis_text(x, position),
              table.text());
  }
  const bool is_one_for_all = counts.axes().empty() && type_of(counts).elements() == 1;
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    const Value list = is_one_for_all ? broadcast_to(v[1], {table.extent(position)})
                                      : site.agree(table, position, given, 0, v[1]);
    return {ops::repeat_by(context, v[0], position, list)};
  };
  return make_in_context(site, {x, counts}, {x.axes()}, build).front();
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, AxisRef axis, Where where) {
  const Site site = {"take_along_axis", where};
  const Input table = {"the operand", x};
  const Input places = {"the indices", indices};
  const bool named = site.require_one_kind({table, places});
  site.require_integer(places);
  const int position = site.position(x, axis);
  if (!named && indices.rank() != x.rank()) {
    site.fail("{} must have the rank of {}", places.text(), table.text());
  }
  const auto build = [&](ops::Context& /*context*/, Values v) -> Values {
    if (named) v[1] = with_axes_of(site, table, places, v[1], position);
    return {ops::take_along_axis_broadcasting(v[0], v[1], position)};
  };
  return make_in_context(site, {x, indices}, {x.axes()}, build).front();
}

Tensor gather_nd(const Tensor& x, const std::vector<Tensor>& indices, const Axes& axes,
                 Where where) {
  const Site site = {"gather_nd", where};
  const Input table = {"the operand", x};
  const AxisList positions = site.positions(x, axes);
  if (indices.empty() || indices.size() != positions.size()) {
    site.fail("it needs an index for each axis, and at least one, but has {} for {}",
              indices.size(), positions.size());
  }
  const NumberedInputs numbered("index", indices);
  for (const Input& index : numbered.inputs()) {
    site.require_one_kind({table, index});
    site.require_integer(index);
  }
  const Names points = combined_names(site, numbered.inputs());
  const Names names = ir::joined(points, names_left(x, positions));
  const AxisList order = ir::joined(positions, ir::other_axes(x.rank(), positions));
  return make_tensor(ir::joined({x}, indices), names, where, [&](const Values& v) {
    return ops::take_points(ir::permute(v[0], order),
                            lined_up(site, numbered.inputs(), points, ir::rest_of(v, 1)));
  });
}

}  // namespace plait
