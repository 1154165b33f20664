#include "schedule/emit/nest.hpp"

#include <algorithm>

#include "schedule/fusion/rows.hpp"

namespace plait::schedule {
namespace {

bool lie_as_one(const Symbol& outer, const Symbol& inner, const std::vector<Expr>& offsets) {
  return std::ranges::all_of(offsets, [&](const Expr& offset) {
    const std::optional<Expr> outer_stride = stride_of(offset, outer);
    const std::optional<Expr> inner_stride = stride_of(offset, inner);
    return outer_stride && inner_stride && *outer_stride == *inner_stride * *inner.end();
  });
}

}  // namespace

Expr Loop::extent() const { return product(extents_of(axes)); }

void Loop::place(const Expr& position, sym::Substitution& positions) const {
  const Index index = unflatten(extents_of(axes), position);
  for (std::size_t i = 0; i < axes.size(); ++i) positions.insert_or_assign(axes[i], index[i]);
}

Nest merge_axes(const Domain& axes, const std::vector<Expr>& offsets) {
  Nest nest(1);
  for (const Symbol& axis : axes) {
    if (!nest.back().axes.empty() && !lie_as_one(nest.back().axes.back(), axis, offsets)) {
      nest.emplace_back();
    }
    nest.back().axes.push_back(axis);
  }
  return nest;
}

std::vector<std::optional<Expr>> lane_strides(const Loop& loop, int lanes,
                                              const std::vector<Expr>& offsets) {
  const Symbol vector = Symbol::extent("vector");
  const Symbol lane = Symbol::index("lane", lanes);
  sym::Substitution positions;
  loop.place(vector * lanes + lane, positions);
  std::vector<std::optional<Expr>> strides;
  strides.reserve(offsets.size());
  for (const Expr& offset : offsets)
    strides.push_back(stride_of(substitute(offset, positions), lane));
  return strides;
}

bool is_dense(const std::optional<Expr>& stride) {
  return stride && stride->bounds().lowest >= 0 && stride->bounds().highest <= 1;
}

}  // namespace plait::schedule
