// Ops that order elements, or choose them by their values.

#include "ops/movement/sorting.hpp"

#include <plait/ops/sorting.hpp>

#include "ops/formula.hpp"
#include "ops/movement/selection.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

ops::Order order_of(SortOrder order) {
  return order == SortOrder::ascending ? ops::Order::ascending : ops::Order::descending;
}

std::vector<Tensor> list_nonzero(const Site& site, const Tensor& x, const Names& into) {
  site.require_assigned({"the operand", x});
  if (x.rank() == 0) site.fail("the operand is a scalar, which has no positions");
  if (x.axes().empty() != into.empty()) {
    site.fail(
        "the operand {} is {}", shape_text(x),
        into.empty() ? "named, so the lists need a name" : "positional, so the lists are too");
  }
  const auto build = [&](ops::Context& context, const Values& v) {
    const Value found = ops::coordinates_of(ops::nonzero_positions(context, v[0]), v[0].shape());
    Values lists(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) lists[axis] = ops::at(found, 0, axis);
    return lists;
  };
  return make_in_context(site, {x}, std::vector(x.rank(), into), build);
}

}  // namespace

Tensor sort(const Tensor& x, AxisRef axis, SortOrder order, Where where) {
  const int position = Site{"sort", where}.position(x, axis);
  return each(x, where, [&](const Value& v) {
    return ops::top_k(v, position, v.shape()[position], order_of(order)).values;
  });
}

Tensor argsort(const Tensor& x, AxisRef axis, SortOrder order, Where where) {
  const int position = Site{"argsort", where}.position(x, axis);
  return each(x, where, [&](const Value& v) { return ops::argsort(v, position, order_of(order)); });
}

TopK top_k(const Tensor& x, const Size& k, AxisRef axis, SortOrder order, Where where) {
  const Site site = {"top_k", where};
  const int position = site.position(x, axis);
  const Expr count = to_expr(k);
  if (prove_less(count, 0) || prove_less(type_of(x).shape[position], count)) {
    site.mismatch("k is {}, but must be from 0 to the extent of {} in {}", to_string(k),
                  axis_text(x, position), shape_text(x));
  }
  const auto found = make_tensors({x}, {x.axes(), x.axes()}, where, [&](const Values& v) -> Values {
    const ops::TopKResult first = ops::top_k(v[0], position, count, order_of(order));
    return {first.values, first.positions};
  });
  return {found[0], found[1]};
}

Tensor searchsorted(const Tensor& sorted, const Operand& values, SearchSide side) {
  const Site site = {"searchsorted", values.where()};
  const Input list = {"the sorted list", sorted};
  site.require_assigned(list);
  if (sorted.rank() != 1) site.fail("{} must have one axis", list.text());
  const Tensor sought = values.to_tensor(sorted.dtype());
  site.require_one_dtype(list, {"the values", sought});
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    return {ops::search_sorted(v[0], v[1], side == SearchSide::right, context.effects())};
  };
  return make_in_context(site, {sorted, sought}, {sought.axes()}, build).front();
}

std::vector<Tensor> nonzero(const Tensor& x, Axis into, Where where) {
  return list_nonzero({"nonzero", where}, x, {into});
}

std::vector<Tensor> nonzero(const Tensor& x, Where where) {
  return list_nonzero({"nonzero", where}, x, {});
}

UniqueElements unique(const Tensor& x, Where where) {
  const Site site = {"unique", where};
  site.require_assigned({"the operand", x});
  if (x.axes().size() > 1) {
    site.fail("the axes of {} have no order to flatten in; merge() them first", shape_text(x));
  }
  const auto build = [](ops::Context& context, const Values& v) -> Values {
    const ops::UniqueResult found =
        ops::unique(context, ops::as_list(v[0]), 0, /*sorted=*/true, /*nans_are_equal=*/false);
    return {found.values, found.firsts, ir::reshape(found.inverse, v[0].shape()), found.counts};
  };
  const std::vector<Tensor> found = make_in_context(site, {x}, std::vector(4, x.axes()), build);
  return {found[0], found[1], found[2], found[3]};
}

}  // namespace plait
