#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {

Range Split::range(loop::Builder& builder, const Expr& part) const {
  const Expr begin = builder.let(start(part));
  return {begin, builder.let(start(part + 1))};
}

Boxes share_out(KernelWriter& writer, const Shape& extents, const Expr& work) {
  Shape sides(extents.size());
  Shape counts(extents.size());
  Expr room = writer.on_host(max(sym::floor_div(task_elements, max(work, 1)), 1));
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    sides[axis] = room;
    counts[axis] = writer.on_host(ceil_div(extents[axis], room));
    room = writer.on_host(max(floor_div(room, max(extents[axis], 1)), 1));
  }

  Boxes boxes = {.tasks = product(counts)};
  const Index box = unflatten(counts, writer.task());
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr begin = writer.builder.let(box[axis] * sides[axis]);
    const Expr end = begin + sides[axis];
    boxes.ranges.push_back({begin, sides[axis] == 1 ? end : min(end, extents[axis])});
  }
  return boxes;
}

}  // namespace plait::schedule::cpu
