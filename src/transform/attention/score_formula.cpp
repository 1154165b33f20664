#include "transform/attention/score_formula.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "transform/regions.hpp"

namespace plait::transform {
namespace {

using namespace ir;

AxisList axes_that_are_not_one(const Shape& shape) {
  AxisList axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// `x` stands for the operand of `view`, but has extent 1 where it is the same all along an axis.
/// So has the result, wherever it can.
Value seen_through(const Node& view, const Value& x) {
  const Shape& from = view.operands().front().shape();
  Shape to = view.types().front().shape;
  if (view.as<Expand>() != nullptr) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] == 1) to[axis] = 1;
    }
    return broadcast_to(x, to);
  }
  const AxisList before = axes_that_are_not_one(from);
  const AxisList after = axes_that_are_not_one(to);
  if (pick(from, before) == pick(to, after)) {
    for (std::size_t i = 0; i < after.size(); ++i) to[after[i]] = x.shape()[before[i]];
    return reshape(x, to);
  }
  const Shape matrix = matrix_of(x);
  if (x.type().elements() == product(matrix)) {
    return reshape(x, joined(Shape(to.size() - 2, 1), matrix));
  }
  return reshape(broadcast_to(x, joined(first_of(from, from.size() - 2), matrix)),
                 joined(first_of(to, to.size() - 2), matrix));
}

bool are_same_views(const ScoreFormula::Views& a, const ScoreFormula::Views& b) {
  return std::ranges::equal(
      a, b, [](const NodePtr& x, const NodePtr& y) { return same_op(x->op(), y->op()); });
}

}  // namespace

Shape matrix_of(const Value& x) { return rest_of(x.shape(), std::max(x.rank() - 2, 0)); }

bool keeps_matrices(const Value& x) {
  if (x.rank() < 2) return false;
  return x.as<Expand>() != nullptr ||
         (x.as<Reshape>() != nullptr && matrix_of(x) == matrix_of(x.operand(0)));
}

ScoreFormula::ScoreFormula(DType wide, std::optional<Value> products,
                           std::function<bool(const Value&)> is_step)
    : products_(std::move(products)),
      is_step_(std::move(is_step)),
      parameters_({parameter("", {wide, {}})}) {}

Value ScoreFormula::element_of(const Value& x, const Views& views) {
  if (keeps_matrices(x)) return element_of(x.operand(0), joined(views, {x.node}));
  for (const Element& known : elements_) {
    if (known.source == x && are_same_views(known.views, views)) return known.element;
  }
  const Value element = new_element(x, views);
  elements_.push_back({x, views, element});
  return element;
}

Value ScoreFormula::new_element(const Value& x, const Views& views) {
  if (x == products_) return cast(product(), x.dtype());
  if (const std::optional<Scalar> number = uniform_value(x)) return constant(*number);
  if (x.as<Barrier>() != nullptr && is_step_(x)) return element_of(x.operand(x.index), views);
  if (is_elementwise(x.node->op()) && is_step_(x)) {
    std::vector<Value> elements;
    for (const Value& operand : x.node->operands()) elements.push_back(element_of(operand, views));
    return make(x.node->op(), std::move(elements));
  }
  Value operand = x;
  for (const NodePtr& view : views | std::views::reverse) operand = seen_through(*view, operand);
  operands_.push_back(operand);
  return parameters_.emplace_back(parameter("", {x.dtype(), {}}));
}

Region ScoreFormula::score_mod(const Score& score) const {
  return region_of({parameters_, score.in_order()});
}

}  // namespace plait::transform
