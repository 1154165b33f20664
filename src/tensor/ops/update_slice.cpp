#include "ir/decomposable/update_slice.hpp"

#include "tensor/ops/site.hpp"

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

Value lined_up_update(const Site& site, const Input& table, const Input& update, int axis,
                      Value value) {
  if (!table.names().empty()) {
    site.require_axes(update, table.names(), table.text());
    return line_up(site.agree(table, update, value, {table.names()[axis]}), update.names(),
                   table.names());
  }
  if (value.rank() != table.tensor.rank()) {
    site.fail("{} must have the rank of {}", update.text(), table.text());
  }
  for (const int other : ir::other_axes(value.rank(), {axis})) {
    value = site.agree(table, other, update, other, value);
  }
  return value;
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
                            lined_up_update(site, table, fresh, position, v[1]),
                            lined_up_starts(site, table, starts, position, v[2]));
  });
}

}  // namespace plait
