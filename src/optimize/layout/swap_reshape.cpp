#include "optimize/layout/swap_reshape.hpp"

#include <algorithm>
#include <utility>

namespace plait::optimize {
namespace {

/// Axes of the source that the reshape turns into consecutive axes of the target, and no others.
struct Group {
  ir::AxisList sources;
  ir::AxisList targets;

  /// Leading unit axes come from nowhere, and stay in front.
  [[nodiscard]] int position() const { return sources.empty() ? -1 : std::ranges::min(sources); }
};

/// The smallest groups, in the target's order. A unit axis of the target joins the group before it,
/// and one of the source joins none.
std::vector<Group> groups_of(const ir::Shape& source, const ir::AxisList& order,
                             const ir::Shape& target) {
  ir::Shape target_prefixes = {1};
  for (const ir::Expr& extent : target) target_prefixes.push_back(target_prefixes.back() * extent);

  std::vector<Group> groups;
  ir::AxisList open;
  ir::Expr prefix = 1;
  int first_target = 0;
  const auto close_if_aligned = [&] {
    const auto last = std::find(target_prefixes.rbegin(), target_prefixes.rend(), prefix);
    if (last == target_prefixes.rend()) return;
    const int end = static_cast<int>(target_prefixes.rend() - last) - 1;
    groups.push_back({std::exchange(open, {}), ir::axis_range(first_target, end)});
    first_target = end;
  };
  close_if_aligned();
  for (const int axis : order) {
    if (source[axis] == 1) continue;
    open.push_back(axis);
    prefix = prefix * source[axis];
    close_if_aligned();
  }
  return groups;
}

}  // namespace

std::optional<SwappedReshape> swap_permute_and_reshape(const ir::Shape& source,
                                                       const ir::AxisList& order,
                                                       const ir::Shape& target) {
  const ir::Expr size = sym::product(source);
  if (size == 0 || size != sym::product(target)) return std::nullopt;
  std::vector<Group> groups = groups_of(source, order, target);
  std::ranges::sort(groups, {}, &Group::position);

  ir::AxisList sources;
  ir::AxisList targets;
  for (const Group& group : groups) {
    sources = ir::joined(std::move(sources), group.sources);
    targets = ir::joined(std::move(targets), group.targets);
  }
  const ir::AxisList units = ir::other_axes(static_cast<int>(source.size()), sources);
  return SwappedReshape{ir::joined(units, sources), ir::pick(target, targets),
                        ir::inverse_permutation(targets)};
}

}  // namespace plait::optimize
