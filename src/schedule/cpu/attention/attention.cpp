// Flash attention, in one of two forms that the number of queries chooses between at run time. A
// query's sums depend neither on other queries nor on where a task ends, so the tasks may suit the
// thread count.

#include "schedule/cpu/attention/attention_in_rows.hpp"
#include "schedule/cpu/attention/attention_in_tiles.hpp"
#include "schedule/cpu/generators.hpp"

namespace plait::schedule::cpu {
namespace {

/// Tasks for each further thread. More even out their sizes, and read the keys more often.
constexpr std::int64_t attention_tasks_per_thread = 4;

/// What both launches must agree on.
struct AttentionSizes {
  explicit AttentionSizes(KernelWriter& writer)
      : shape(writer.kernel.anchor.value().shape()),
        heads(ir::first_of(shape, shape.size() - 3)),
        queries(shape.end()[-2]),
        few_queries(Panels::few_queries(writer.library.target())),
        has_rows(writer.on_host(min(max(few_queries + 1 - queries, 0), 1))),
        queries_in_rows(writer.on_host(has_rows * min(queries, few_queries))) {}

  Shape shape;
  Shape heads;
  Expr queries;
  Expr few_queries;
  /// 1 if the queries are few, and otherwise 0.
  Expr has_rows;
  Expr queries_in_rows;
};

}  // namespace

Expr emit_attention(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const AttentionSizes sizes(writer);
  const ChunkSums chunk_sums(writer, sizes.queries_in_rows);
  const Expr heads = product(sizes.heads);
  const Expr& threads = writer.library.threads();

  const Expr count = writer.on_host(
      ceil_div(sizes.queries, Panels::size_for(writer.library.target())) * sizes.shape.end()[-3]);
  const Expr sharers = ceil_div((threads - 1) * attention_tasks_per_thread, max(heads, 1));
  const Split panels = {
      count, writer.on_host(min(max(ceil_div(count, Panels::most_in_a_task), sharers), count))};
  // With a part of each head's keys for each thread, any number of heads divides evenly.
  const Expr key_parts = max(min(chunk_sums.chunks, threads), 1);
  const Expr parts =
      writer.on_host(sizes.has_rows * key_parts + (1 - sizes.has_rows) * panels.parts);
  const Index task = unflatten({heads, parts}, writer.task());

  const AttentionHead head(writer, position_in(builder, sizes.heads, task[0]));
  AttentionInTiles tiles(writer, head);
  AttentionInRows rows(writer, head, chunk_sums, task[0]);
  // Under a causal mask the last queries take longest, so they go first.
  builder.when_less(
      sizes.few_queries, sizes.queries,
      [&] { tiles.emit(panels.range(builder, panels.parts - 1 - task[1])); },
      [&] { rows.emit(task[1], parts); });
  return heads * parts;
}

Expr emit_attention_merge(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const AttentionSizes sizes(writer);
  if (prove_less(sizes.few_queries, sizes.queries)) return 0;
  const ChunkSums chunk_sums(writer, sizes.queries_in_rows);
  const Shape rows = {product(sizes.heads), sizes.shape.end()[-3], sizes.queries_in_rows};
  const Boxes boxes = share_out(writer, rows, chunk_sums.chunks * sizes.shape.back());
  for_each_point(builder, rows, boxes.ranges, [&](const Index& row) {
    const AttentionHead head(writer, position_in(builder, sizes.heads, row[0]));
    merge_chunks(writer, head, chunk_sums, row[0],
                 {row[1], known_below(builder, row[2], sizes.queries)});
  });
  return boxes.tasks;
}

}  // namespace plait::schedule::cpu
