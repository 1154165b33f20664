#include "schedule/cpu/attention/backward/attention_backward.hpp"

#include "schedule/cpu/attention/backward/backward_in_tiles.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

Expr emit_backward_parts(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const KeySums sums(writer);
  const Expr heads = product(sums.heads);
  const Index task = position_in(builder, {heads, sums.parts}, writer.task());
  const Index index = position_in(builder, sums.heads, task[0]);
  const BackwardHead head(writer, index);

  const Expr slot = sums.slot_of_task();
  sums.clear(slot);
  BackwardInTiles(writer, head, sums, slot).emit(task[1]);
  builder.when_less(sums.parts, 2, [&] { sums.finish(index, slot, 1, {0, head.keys}); });
  return heads * sums.parts;
}

Expr emit_backward_merge(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const KeySums sums(writer);
  if (sums.has_parts == 0 || sums.matrices.empty()) return 0;
  const Shape rows = {product(sums.heads), sums.keys};
  const Boxes boxes = share_out(writer, rows, sums.parts * sums.matrices.front().stride);
  for_each_point(builder, {rows[0]}, {boxes.ranges[0]}, [&](const Index& head) {
    sums.finish(position_in(builder, sums.heads, head[0]), head[0] * sums.parts, sums.parts,
                boxes.ranges[1]);
  });
  return boxes.tasks * sums.has_parts;
}

}  // namespace

std::vector<KernelLaunch> generate_attention_backward(const Plan& plan, const Kernel& kernel,
                                                      Library& library) {
  KernelWriter parts(library, plan, kernel);
  std::vector launches = {parts.finish("attention_backward", emit_backward_parts(parts))};
  KernelWriter merge(library, plan, kernel);
  const Expr tasks = emit_backward_merge(merge);
  if (tasks != 0) launches.push_back(merge.finish("attention_backward_merge", tasks));
  return launches;
}

}  // namespace plait::schedule::cpu
