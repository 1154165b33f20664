// Tensors that follow from positions.

#include <plait/ops/arranging.hpp>
#include <plait/ops/ranges.hpp>

#include <cmath>

#include "ops/math/creation.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

/// The start and the step are arguments of the program, so that others compile nothing.
Tensor progression(const Site& site, const Operand& start, const Operand& step, const Expr& count,
                   DType dtype) {
  if (dtype == DType::boolean) site.fail("the dtype must be a number's, not bool");
  return make_tensor({start.to_tensor(), step.to_tensor()}, {}, site.where, [&](const Values& v) {
    return ir::cast(ops::progression(v[0], v[1], count), dtype);
  });
}

Tensor keep_triangle(const Site& site, const Tensor& x, const Axes& matrix, const Size& diagonal,
                     Value (*keep)(const Value&, const Value&)) {
  const AxisList axes = site.positions(x, matrix);
  const AxisList order = ir::joined(ir::other_axes(x.rank(), axes), axes);
  return each(x, site.where, [&](const Value& v) {
    const Value kept = keep(ir::permute(v, order), ir::from_extent(to_expr(diagonal)));
    return ir::permute(kept, ir::inverse_permutation(order));
  });
}

}  // namespace

Tensor ones(const Shape& shape, DType dtype, Where where) {
  return full(shape, Operand(1, where), dtype);
}

Tensor arange(const Size& start, const Size& stop, const Size& step, DType dtype, Where where) {
  const Site site = {"arange", where};
  const std::int64_t stride = step.value(where);
  if (stride == 0) site.fail("the step must not be 0");
  const Expr span = to_expr(stride > 0 ? stop - start : start - stop);
  const Expr count = ceil_div(max(span, 0), stride > 0 ? Expr(stride) : -Expr(stride));
  if (is_integer(dtype) && count.constant().value_or(0) > 0 && !start.is_dynamic()) {
    // Each of these throws if an end does not fit the dtype.
    (void)Operand(start, where).to_tensor(dtype);
    (void)Operand(start + step * (count.offset() - 1), where).to_tensor(dtype);
  }
  return progression(site, {start, where}, {step, where}, count, dtype);
}

Tensor detail::real_range(double start, double stop, double step, DType dtype, Where where) {
  const Site site = {"arange", where};
  if (step == 0) site.fail("the step must not be 0");
  const double count = std::max(std::ceil((stop - start) / step), 0.0);
  if (!std::isfinite(step) || std::isnan(count) || count >= 0x1p62) {
    site.fail("there is no list from {} to {} in steps of {}", start, stop, step);
  }
  return progression(site, {start, where}, {step, where}, static_cast<std::int64_t>(count), dtype);
}

Tensor linspace(double start, double stop, const Dim& dim, DType dtype, bool endpoint,
                Where where) {
  const Site site = {"linspace", where};
  if (!is_float(dtype)) site.fail("the dtype must be a float, not {}", to_string(dtype));
  const Shape shape({dim}, where);
  const std::vector<Tensor> ends = {Operand(start).to_tensor(), Operand(stop).to_tensor()};
  return make_tensor(ends, names_of(shape), where, [&](const Values& v) {
    return ir::cast(ops::linspace(v[0], v[1], to_expr(dim.extent), endpoint), dtype);
  });
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& lists, Where where) {
  const Site site = {"meshgrid", where};
  const NumberedInputs numbered("list", lists);
  for (const Input& list : numbered.inputs()) {
    site.require_assigned(list);
    if (list.tensor.rank() != 1) site.fail("{} must have one axis", list.text());
  }
  const Names names = combined_names(site, numbered.inputs());
  if (!names.empty() && names.size() != lists.size()) {
    site.fail("the {} lists need an axis each, but have only {}", lists.size(), names_text(names));
  }
  std::vector<Tensor> crossing = lists;
  for (std::size_t i = 0; i < lists.size() && names.empty(); ++i) {
    std::vector<Dim> dims(lists.size(), 1);
    dims[i] = lists[i].extent(0);
    crossing[i] = reshape(lists[i], dims, where);
  }
  return broadcast_arrays(crossing, where);
}

Tensor eye(const Dim& rows, const Dim& columns, DType dtype, const Size& diagonal, Where where) {
  const Shape shape({rows, columns}, where);
  return make_tensor({}, names_of(shape), where, [&](const Values&) {
    const Value offset = ir::from_extent(to_expr(diagonal));
    return ir::cast(ops::eye(to_expr(rows.extent), to_expr(columns.extent), offset), dtype);
  });
}

Tensor tril(const Tensor& x, Axis rows, Axis columns, const Size& diagonal, Where where) {
  return keep_triangle({"tril", where}, x, {rows, columns}, diagonal, ops::lower_triangle);
}

Tensor tril(const Tensor& x, const Size& diagonal, Where where) {
  return keep_triangle({"tril", where}, x, {-2, -1}, diagonal, ops::lower_triangle);
}

Tensor triu(const Tensor& x, Axis rows, Axis columns, const Size& diagonal, Where where) {
  return keep_triangle({"triu", where}, x, {rows, columns}, diagonal, ops::upper_triangle);
}

Tensor triu(const Tensor& x, const Size& diagonal, Where where) {
  return keep_triangle({"triu", where}, x, {-2, -1}, diagonal, ops::upper_triangle);
}

Tensor one_hot(const Tensor& indices, const Dim& classes, DType dtype, Where where) {
  const Site site = {"one_hot", where};
  const Input given = {"the indices", indices};
  site.require_integer(given);
  const Shape added({classes}, where);
  if (indices.rank() > 0 && indices.axes().empty() == classes.axis.has_value()) {
    site.fail("{} and the classes {} must be both named or both positional", given.text(),
              to_string(added));
  }
  if (classes.axis) site.require_new(given, *classes.axis);
  const Names names = ir::joined(indices.axes(), names_of(added));
  return make_tensor({indices}, names, where, [&](const Values& v) {
    return ir::cast(ops::one_hot(v[0], to_expr(classes.extent), indices.rank()), dtype);
  });
}

}  // namespace plait
