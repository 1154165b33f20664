#include "optimize/cpu/shared_borders.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"

namespace plait::optimize {

/// Absent unless `node` is a dense convolution of floats, with a fixed border.
std::optional<SharedBorders::Border> SharedBorders::border_of(const ir::Node& node) {
  const auto* op = node.as<ir::Conv>();
  if (op == nullptr || !is_product(node) || !is_float(node.types().front().dtype))
    return std::nullopt;
  const ir::Shape none(op->window.size() + 2, 0);
  Border border = {none, none};
  for (std::size_t i = 0; i < op->window.size(); ++i) {
    border.before[i + 1] = op->window[i].before;
    border.after[i + 1] = op->window[i].after;
  }
  const ir::Shape counts = ir::joined(border.before, border.after);
  const auto is_fixed = [](const ir::Expr& count) { return count.constant().value_or(-1) >= 0; };
  if (!std::ranges::all_of(counts, is_fixed) || counts == ir::joined(none, none))
    return std::nullopt;
  return border;
}

SharedBorders::SharedBorders(const ir::Function& f) {
  for (const ir::NodePtr& node : f.nodes()) {
    const std::optional<Border> own = border_of(*node);
    if (!own) continue;
    Border& widest = widest_.emplace(node->operands().front(), *own).first->second;
    for (std::size_t axis = 0; axis < own->before.size(); ++axis) {
      widest.before[axis] = max(widest.before[axis], own->before[axis]);
      widest.after[axis] = max(widest.after[axis], own->after[axis]);
    }
  }
}

ir::Factors SharedBorders::applied_to(ir::Factors factors, const ir::Node& original) const {
  const std::optional<Border> own = border_of(original);
  if (!own) return factors;
  const Border& widest = widest_.at(original.operands().front());
  Border excess = *own;
  for (std::size_t axis = 0; axis < excess.before.size(); ++axis) {
    excess.before[axis] = own->before[axis] - widest.before[axis];
    excess.after[axis] = own->after[axis] - widest.after[axis];
  }
  for (ir::WindowAxis& axis : std::get<ir::Conv>(factors.op).window) axis.before = axis.after = 0;
  const ir::Value zero = like(factors.left, 0);
  factors.left = pad_or_slice(pad(factors.left, widest.before, widest.after, zero), excess.before,
                              excess.after, zero);
  return factors;
}

}  // namespace plait::optimize
