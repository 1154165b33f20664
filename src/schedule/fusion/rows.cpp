#include "schedule/fusion/rows.hpp"

#include <algorithm>
#include <ranges>

#include "target/row_limits.hpp"

namespace plait::schedule {

bool mentions_any(const Index& index, const Domain& domain) {
  const std::set<Symbol> symbols = symbols_in(index);
  return std::ranges::any_of(domain, [&](const Symbol& axis) { return symbols.contains(axis); });
}

Shape extents_of(const Domain& domain) {
  Shape extents;
  for (const Symbol& axis : domain) extents.push_back(*axis.end());
  return extents;
}

RowPlan::RowPlan(const Index& root_index, bool along_last_axis) {
  for (const Expr& position : root_index) {
    if (const std::optional<Symbol> axis = position.symbol()) all_axes_.push_back(*axis);
  }
  rows_ = all_axes_;
  if (!along_last_axis) return;
  along_rows_ = {rows_.back()};
  rows_.pop_back();
  domains_ = {along_rows_};
}

bool RowPlan::accepts(const Value& value, const Access& access) const {
  if (mentions_any(access.index, along_rows_)) return false;
  const Domain rows = root_axes(access.index, true);
  if (product(extents_of(rows)) != value.type().elements()) return false;
  if (!is_empty()) {
    const auto is_read = [&](const Domain& domain) { return mentions_any(access.index, domain); };
    return rows == rows_ && std::ranges::none_of(domains_, is_read);
  }
  const Domain along = root_axes(access.index, false);
  const bool contiguous = !along.empty() && along.back() == all_axes_.back();
  return likely(product(extents_of(along))) <= (contiguous ? max_contiguous_row : max_strided_row);
}

Access RowPlan::add_reduction(const Value& value, const Access& access) {
  choose_rows(access.index);
  const Shape& shape = value.operand(0).shape();
  const ir::AxisList& axes = value.as<ir::Reduce>()->axes;
  const int domain = domain_of(ir::pick(shape, axes));

  Index index = access.index;
  auto next = domains_[domain].begin();
  for (const int axis : axes) {
    index.insert(index.begin() + axis, shape[axis] == 1 ? Expr(0) : *next++);
  }
  return start_pass({value, index, domain}, access);
}

Access RowPlan::add_value(const Value& value, const Access& access) {
  choose_rows(access.index);
  return start_pass({value, access.index, std::nullopt}, access);
}

Access RowPlan::keep(const Value& value, const Access& access) {
  const std::optional<int> domain = steps_[access.pass - 1].domain;
  if (!domain || !mentions_any(access.index, domains_[*domain])) return add_value(value, access);
  kept_.push_back({value, access.index, access.pass});
  Access first = access;
  first.in_several_passes = false;
  return first;
}

void RowPlan::finish(Kernel& kernel) const {
  kernel.rows = rows_;
  kernel.domains = domains_;
  kernel.steps.assign(steps_.rbegin(), steps_.rend());
  kernel.kept.assign(kept_.rbegin(), kept_.rend());
  for (KeptValue& kept : kernel.kept) kept.step = static_cast<int>(steps_.size()) - kept.step;
}

Domain RowPlan::root_axes(const Index& index, bool mentioned) const {
  Domain axes = all_axes_;
  std::erase_if(axes, [&](const Symbol& axis) { return mentions_any(index, {axis}) != mentioned; });
  return axes;
}

void RowPlan::choose_rows(const Index& index) {
  if (!is_empty()) return;
  rows_ = root_axes(index, true);
  domains_ = {root_axes(index, false)};
}

int RowPlan::domain_of(const Shape& shape) {
  Shape extents = shape;
  std::erase(extents, 1);
  const auto found = std::ranges::find(domains_, extents, extents_of);
  if (found != domains_.end()) return static_cast<int>(found - domains_.begin());
  Domain& domain = domains_.emplace_back();
  for (const Expr& extent : extents) domain.push_back(Symbol::index("r", extent));
  return static_cast<int>(domains_.size()) - 1;
}

Access RowPlan::start_pass(RowStep step, const Access& access) {
  Access next = {.kernel = access.kernel,
                 .index = step.index,
                 .reads_all = access.reads_all,
                 .is_one_to_one = false,
                 .depth = access.depth};
  steps_.push_back(std::move(step));
  next.pass = static_cast<int>(steps_.size());
  return next;
}

}  // namespace plait::schedule
