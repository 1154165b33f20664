// Slices at an offset that is data.

#include "ir/decomposable/update_slice.hpp"

#include <plait/ops/arranging.hpp>

#include "ops/movement/indexing.hpp"
#include "tensor/ops/builders.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait {
namespace {

using namespace tensor;

/// `value`, which stands for `starts`, with the first axes of `table`.
Value lined_up_starts(const Site& site, const Input& table, const Input& starts, int axis,
                      const Value& value) {
  const Names earlier = ir::first_of(table.names(), table.names().empty() ? 0 : axis);
  if (value.rank() > axis || !without(starts.names(), earlier).empty()) {
    site.fail("{} may have only the axes that come before {} in {}", starts.text(),
              axis_text(table.tensor, axis), table.text());
  }
  if (starts.names().empty()) return value;
  return line_up(site.agree(table, starts, value), starts.names(), earlier);
}

/// The value of `start`, if it is a number that does not depend on a dynamic axis.
std::optional<std::int64_t> plain_number(const Operand& start, const Tensor& first) {
  if (start.is_tensor()) return std::nullopt;
  const auto lock = lock_history();
  const Cell& cell = *cell_of(first);
  return cell.value ? std::optional(element(*cell.value, 0).to_integer()) : std::nullopt;
}

/// A view, where a gather would check and fetch each element by itself. A trace records the number
/// anyway; a lazy program takes it as an argument, unless that would widen a narrow tensor.
Tensor view_from(const Site& site, const Tensor& x, int axis, std::int64_t start,
                 const Expr& count) {
  const Expr& extent = type_of(x).shape[axis];
  if (start < 0 || prove_less(extent, count + start)) {
    site.mismatch("{} positions from {} on do not fit {} of {}", to_string(count), start,
                  axis_text(x, axis), shape_text(x));
  }
  const bool is_narrow = cell_of(x)->recipe != nullptr;
  if (Tracer::innermost() != nullptr || is_narrow || count == extent || count == 0) {
    return each(x, site.where, [&](const Value& v) { return ir::slice(v, axis, start, count); });
  }
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    return {ir::slice(v[0], axis, context.extent(v[1], "start"), count)};
  };
  return make_in_context(site, {x, Operand(start).to_tensor()}, {x.axes()}, build).front();
}

}  // namespace

Tensor update_slice(const Tensor& x, const Tensor& update, const Operand& start, AxisRef axis) {
  const Site site = {"update_slice", start.where()};
  const Tensor first = start.to_tensor();
  const Input table = {"the operand", x};
  const Input fresh = {"the update", update};
  const Input starts = {"the start", first};
  site.require_one_kind({table, fresh, starts});
  site.require_one_dtype(table, fresh);
  site.require_integer(starts);
  const int position = site.position(x, axis);
  return make_tensor({x, update, first}, x.axes(), site.where, [&](const Values& v) {
    return ir::update_slice({position, v[0].shape()[position]}, v[0],
                            with_axes_of(site, table, fresh, v[1], position),
                            lined_up_starts(site, table, starts, position, v[2]));
  });
}

Tensor read_slice(const Tensor& x, const Operand& start, const Size& count, AxisRef axis) {
  const Site site = {"read_slice", start.where()};
  const Tensor first = start.to_tensor();
  const Input table = {"the operand", x};
  const Input starts = {"the start", first};
  site.require_one_kind({table, starts});
  site.require_integer(starts);
  const int position = site.position(x, axis);
  const Expr length = to_expr(count);
  if (prove_less(length, 0) || prove_less(table.extent(position), length)) {
    site.mismatch("the count is {}, but must be from 0 to the extent of {} in {}", to_string(count),
                  axis_text(x, position), shape_text(x));
  }
  if (const auto number = plain_number(start, first)) {
    return view_from(site, x, position, *number, length);
  }
  return make_tensor({x, first}, x.axes(), site.where, [&](const Values& v) {
    return ops::read_slice(v[0], position, lined_up_starts(site, table, starts, position, v[1]),
                           length);
  });
}

}  // namespace plait
